//! Where the API server is not what it seems: how it reads a body, and how it words a refusal.

use offshoot::cluster::{Connection, Mandate, Query, WatchEvent, Writer};
use offshoot::object::{Kind, Name, Selection};
use offshoot_tests::*;

use crate::bodies::*;
use crate::stage::*;

#[test]
fn text_that_yaml_would_fold_or_refuse_is_applied_as_it_is() {
    let s = Stage::new();
    for text in ["a \u{85} b \u{2028} c \u{2029} d", "\0 \x7f \u{9b} \u{feff} \u{fffe} \u{ffff} é \u{1f600}"] {
        s.children(&[&map("a", text)]);
        assert_eq!(s.get("ConfigMap", "a")["data"]["key"], text);
    }
    s.rests();
}

#[test]
fn a_job_that_reads_its_own_uid_is_recreated() {
    let s = Stage::owning(&["batch/v1/Job"]);
    let env = json!([{"name": "UID", "valueFrom": {"fieldRef": {"fieldPath": "metadata.uid"}}}]);
    for image in ["job:1", "job:2"] {
        let job = with(&job("job", image), "spec/template/spec/containers/0/env", env.clone());
        s.children(&[&updated("recreate", &job)]);
        assert_eq!(s.get("Job", "job")["spec"]["template"]["spec"]["containers"][0]["image"], image);
    }
    s.rests();
}

fn connect(t: &Test) -> offshoot::cluster::Cluster {
    let connection = Connection { kubeconfig: Some(t.cluster.control_plane.kubeconfig()), context: None };
    block_on(offshoot::cluster::Cluster::connect(&connection)).unwrap()
}

#[test]
fn a_watch_repeats_our_replies_and_only_a_reader_that_has_them_is_spared_the_parsing() {
    let t = Test::new();
    t.install_crd(crd("echoes.test", "Echo", &["v1"]));
    let cluster = connect(&t);
    let (writer, name) = (Writer::new(&cluster, &Mandate::forever(), "test"), Name::new(&t.namespace, "a"));
    let custom = json!({"apiVersion": "echoes.test/v1", "kind": "Echo", "metadata": {"name": "a"}});
    for (kind, body) in [
        (Kind::namespaced("batch/v1", "Job", "jobs"), job("a", "job:1")),
        (Kind::namespaced("echoes.test/v1", "Echo", "echos"), custom),
    ] {
        block_on(async {
            let query = Query { selection: Selection::all(kind.clone()), namespace: Some(name.namespace.clone()) };
            let mut events = cluster.watch(&query, &cluster.list(&query, drop).await.unwrap()).await.unwrap();
            for (note, has) in [("<é>", true), ("&\u{2028}", true), ("", false)] {
                let reply =
                    writer.apply(&kind, &name, &with(&body, "metadata/annotations", json!({"note": note}))).await;
                let seen = loop {
                    match events.next(|_, _| has).await.unwrap() {
                        Some(WatchEvent::Bookmark(_)) => {}
                        Some(WatchEvent::Echo(version)) if has => break version,
                        Some(WatchEvent::Present(object)) if !has => break object.version().clone(),
                        other => panic!("{kind} with the note {note:?} came back as {other:?}"),
                    }
                };
                assert_eq!(seen, *reply.unwrap().version());
            }
        });
    }
}

#[test]
fn a_body_that_is_mistyped_or_too_large_is_no_outage_whatever_the_code() {
    let t = Test::new();
    let cluster = connect(&t);
    let (writer, kind) =
        (Writer::new(&cluster, &Mandate::forever(), "test"), Kind::namespaced("batch/v1", "Job", "jobs"));
    let sized = |bytes| with(&job("job", "job:1"), "spec/template/spec/containers/0/args", json!(["x".repeat(bytes)]));
    let mistyped = ["spec/parallelism", "spec/unknown"].map(|field| with(&job("job", "job:1"), field, "one"));
    for body in mistyped.into_iter().chain([1_800_000, 2_500_000, 3_200_000].map(sized)) {
        let error = block_on(writer.apply(&kind, &Name::new(&t.namespace, "job"), &body)).unwrap_err();
        assert!(error.is_bad_body() && !error.leaves_doubt(), "{error}");
    }
}

#[test]
fn only_a_missing_permission_is_blamed_on_the_roles() {
    let s = Stage::new();
    let denied = "admission webhook \"policy\" denied the request: a name cannot be this short";
    let forbidden = "User \"host\" cannot create resource \"configmaps\" in API group \"\" in the namespace \"a\"";
    for (name, message) in [("a", denied), ("b", forbidden)] {
        let body = json!({"kind": "Status", "code": 403, "message": message}).to_string();
        let _refusing =
            s.proxy.inject(|it| it.is("patch", "configmaps"), Fault::Answer { code: 403, headers: Vec::new(), body });
        let said = s.fail(json!({"children": [map(name, "1")]}), message);
        assert_eq!(said.contains("offshoot manifests rbac"), message == forbidden, "{said}");
    }
    s.synced(&s.kind, "p");
    s.rests();
}

#[test]
fn discovery_may_have_nulls_for_empty_lists() {
    let t = Test::new();
    let proxy = Proxy::before(&t.cluster);
    let blank = Fault::rewrite(|listing| listing["resources"] = Value::Null);
    let _blank = proxy.inject(|it| it.uri == "/apis/apps/v1", blank);
    t.plugins.add("puppet").settings("puppet", json!({"config": {"owns": [DEPLOYMENT]}}));
    let _host = t.host().via(&proxy).spawn();
    let says = |it: &Value| it["status"]["message"].as_str().is_some_and(|it| it.contains("does not list it"));
    t.wait("Plugin", &format!("puppet.{}", t.namespace), says);
}
