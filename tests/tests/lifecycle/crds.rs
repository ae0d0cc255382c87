//! A plugin's CRD is installed, grows unaided, shrinks only with approval, and is never deleted.

use offshoot::object::mark::PAUSED;
use offshoot_tests::*;

use crate::stage::*;

const CRD: &str = "CustomResourceDefinition";

/// The kind `Thing`, in a group of the test's own.
struct Things<'a>(&'a Test);

impl Things<'_> {
    fn group(&self) -> String {
        format!("{}.example.com", self.0.namespace)
    }

    fn name(&self) -> String {
        format!("things.{}", self.group())
    }

    fn kind(&self) -> String {
        format!("{}/v1/Thing", self.group())
    }

    /// With these string fields in `spec`.
    fn crd(&self, versions: &[&str], fields: &[&str]) -> Value {
        let fields = Value::from_iter(fields.iter().map(|field| (*field, json!({"type": "string"}))));
        let status = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let properties = json!({"spec": {"type": "object", "properties": fields}, "status": status});
        let mut crd = crd(&self.group(), "Thing", versions);
        for version in crd["spec"]["versions"].as_array_mut().unwrap() {
            version["schema"]["openAPIV3Schema"] = json!({"type": "object", "properties": properties});
        }
        crd
    }

    fn release(&self, version: &str, crd: Value) -> Value {
        let parent = format!("{}/{}/Thing", self.group(), text(&crd["spec"]["versions"][0]["name"]));
        with(with(release(version, &["a"]), "config.parent", parent.into()), "config.defines", crd)
    }

    fn create(&self, spec: Value) {
        self.0.apply(json!({"apiVersion": format!("{}/v1", self.group()), "kind": "Thing", "metadata": {"name": "p"}, "spec": spec}));
    }

    fn live_spec(&self) -> Value {
        spec_schema(&mut self.0.get(CRD, &self.name())).clone()
    }

    /// The name of each, whether it is served, and whether objects are stored in it.
    fn live_versions(&self) -> Value {
        let live = self.0.get(CRD, &self.name());
        items(&live["spec"]["versions"]).iter().map(|it| json!([it["name"], it["served"], it["storage"]])).collect()
    }

    fn live_fields(&self) -> Vec<String> {
        self.live_spec()["properties"].as_object().unwrap().keys().cloned().collect()
    }
}

fn spec_schema(crd: &mut Value) -> &mut Value {
    &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
}

fn crd_writes(host: &Host, name: &str) -> usize {
    host.requests().iter().filter(|request| request.is_write() && request.name == name).count()
}

#[test]
fn additions_go_in_before_the_trial_and_nothing_is_dropped_without_approval() {
    let t = Test::new();
    let things = Things(&t);
    let host = t.begin(&things.release("1", things.crd(&["v1"], &["old"])), &[]);
    things.create(json!({"old": "precious"}));
    t.written_by("p-a", "1");

    let mut strict = things.crd(&["v1"], &["new"]);
    spec_schema(&mut strict)["required"] = json!(["new"]);
    t.offer(&things.release("2", strict.clone()));
    let status = t.state("held", "drop field spec.old");
    assert_eq!(things.live_fields(), ["new", "old"]);
    assert!(things.live_spec()["required"].is_null(), "a restriction is no addition");
    assert_eq!(t.get(&things.kind(), "p")["spec"]["old"], "precious");

    t.offer(&approved(things.release("2", strict), &status));
    t.written_by("p-a", "2");
    assert_eq!((things.live_fields(), &things.live_spec()["required"]), (vec!["new".into()], &json!(["new"])));

    t.plugins.remove("puppet.wasm");
    t.state("removed", "");
    assert_eq!(crd_writes(&host, &things.name()), 3);
    assert!(t.exists(&things.kind(), "p"));
}

#[test]
fn a_release_is_tried_with_the_defaults_of_the_fields_that_it_adds() {
    let t = Test::new();
    let things = Things(&t);
    let proxy = Proxy::before(&t.cluster);
    t.offer(&things.release("1", things.crd(&["v1"], &["old"])));
    t.plugins.add("puppet");
    let host = t.host().via(&proxy).start();
    things.create(json!({}));
    t.synced(&things.kind(), "p");

    // A server may publish a schema before it reads objects by it.
    let undefaulted = Fault::rewrite(|list| list["items"][0]["spec"] = json!({}));
    let lag = proxy.inject_into(0..2, |request| request.is("list", "things"), undefaulted);
    let mut crd = things.crd(&["v1"], &["old", "new"]);
    spec_schema(&mut crd)["properties"]["new"]["default"] = "2".into();
    let needs_default = json!({"$if": {"$parent": "/spec/new"}, "then": [child("a", "2")], "else": []});
    t.offer(&with(things.release("2", crd), "config.script.children", needs_default));
    t.written_by("p-a", "2");
    assert!(!host.logs().contains("state=held"));
    assert_eq!(lag.hits(), 2);
}

#[test]
fn a_stored_version_goes_only_with_approval_and_its_objects_stay_readable() {
    let t = Test::new();
    let things = Things(&t);
    let _host = t.begin(&things.release("1", things.crd(&["v1"], &["size"])), &[]);
    things.create(json!({"size": "large"}));
    let child = uid(&t.written_by("p-a", "1"));

    let second = things.release("2", things.crd(&["v2"], &["size"]));
    t.offer(&second);
    let status = t.state("held", "drop version v1");
    t.restores("p-a", "1");
    let restored = uid(&t.get("ConfigMap", "p-a"));
    assert_ne!(restored, child);
    t.offer(&approved(second, &status));
    assert_eq!(uid(&t.written_by("p-a", "2")), restored);
    eventually_eq(|| things.live_versions(), json!([["v2", true, true], ["v1", false, false]]));
    assert_eq!(t.get(&format!("{}/v2/Thing", things.group()), "p")["spec"]["size"], "large");
}

/// The garbage collector looks an owner up in the version that the reference names.
#[test]
fn a_dropped_version_is_served_until_no_child_names_it_whatever_comes_between() {
    let t = Test::new();
    let things = Things(&t);
    let release = |version, served| {
        let children = json!([child("a", "same"), child("paused", "same"), child("latest", version)]);
        with(things.release(version, things.crd(&[served], &["size"])), "config.script.children", children)
    };
    let pause =
        |paused: Value| t.patch("ConfigMap", "p-paused", json!({"metadata": {"annotations": {PAUSED: paused}}}));
    let has_moved = |child: &Value| text(&child["metadata"]["ownerReferences"][0]["apiVersion"]).ends_with("/v2");
    let host = t.begin(&release("1", "v1"), &[]);
    things.create(json!({}));
    let uids = || ["p-a", "p-paused"].map(|name| uid(&t.written_by(name, "same")));
    let before = uids();
    pause("true".into());

    t.offer(&release("2", "v2"));
    t.offer(&approved(release("2", "v2"), &t.state("held", "drop version v1")));
    t.written_by("p-latest", "2");
    assert_eq!(things.live_versions(), json!([["v2", true, true], ["v1", true, false]]));
    t.wait("ConfigMap", "p-a", has_moved);

    t.offer(&release("3", "v2"));
    t.written_by("p-latest", "3");
    drop(host);
    let _host = t.run("puppet");
    t.restores("p-latest", "3");
    assert_eq!(things.live_versions(), json!([["v2", true, true], ["v1", true, false]]));

    pause(Value::Null);
    eventually_eq(|| things.live_versions(), json!([["v2", true, true], ["v1", false, false]]));
    assert!(has_moved(&t.get("ConfigMap", "p-paused")));
    assert_eq!(uids(), before);
}

#[test]
fn a_crd_that_the_server_refuses_leaves_the_last_good_version_running() {
    let t = Test::new();
    let things = Things(&t);
    let _host = t.begin(&things.release("1", things.crd(&["v1"], &["size"])), &[]);
    things.create(json!({}));
    t.written_by("p-a", "1");
    let mut invalid = things.crd(&["v1"], &["size"]);
    spec_schema(&mut invalid)["properties"]["size"]["pattern"] = "(".into();
    t.offer(&things.release("2", invalid));
    assert_eq!(t.state("failed", "pattern")["reason"], "CrdRefused");
    t.restores("p-a", "1");
}

#[test]
fn a_deleted_crd_is_installed_again() {
    let t = Test::new();
    let things = Things(&t);
    let _host = t.begin(&things.release("1", things.crd(&["v1"], &["size"])), &[]);
    let first = uid(&t.get(CRD, &things.name()));
    t.delete(CRD, &things.name());
    t.wait(CRD, &things.name(), |crd| uid(crd) != first && condition(crd, "Established")["status"] == "True");
    things.create(json!({}));
    t.written_by("p-a", "1");
}

#[test]
fn a_crd_that_someone_else_manages_is_left_alone_and_missing_fields_are_named() {
    let t = Test::new();
    let things = Things(&t);
    t.install_crd(things.crd(&["v1"], &["size", "theirs"]));
    let host = t.begin(&things.release("1", things.crd(&["v1"], &["size"])), &[]);
    things.create(json!({}));
    t.written_by("p-a", "1");

    t.offer(&things.release("2", things.crd(&["v1"], &["size", "colour", "shape"])));
    assert_eq!(t.state("waiting", "lacks spec.colour, spec.shape")["reason"], "CrdOutdated");
    t.restores("p-a", "1");
    t.install_crd(things.crd(&["v1"], &["size", "colour", "shape"]));
    t.written_by("p-a", "2");
    assert_eq!(crd_writes(&host, &things.name()), 0);
}

#[test]
fn a_crd_that_someone_has_taken_over_is_no_longer_written() {
    let t = Test::new();
    let things = Things(&t);
    let host = t.begin(&things.release("1", things.crd(&["v1"], &["size"])), &[]);
    t.as_manager("gitops").install_crd(things.crd(&["v1"], &["size"]));
    t.offer(&things.release("2", things.crd(&["v1"], &["size", "colour"])));
    t.state("waiting", "lacks spec.colour");
    assert_eq!(crd_writes(&host, &things.name()), 1);
}

#[test]
fn a_host_with_namespaced_roles_runs_the_plugin_and_still_names_missing_fields() {
    let t = Test::new();
    let things = Things(&t);
    let user = t.cluster.new_user(false);
    crate::visible::permit(&t, &user, json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]));
    t.offer(&things.release("1", things.crd(&["v1"], &["size", "colour"])));
    t.plugins.add("puppet");
    let host = t.host().user(&user).start();
    assert_eq!(t.state("waiting", "offshoot manifests crds")["reason"], "CrdMissing");
    t.install_crd(things.crd(&["v1"], &["size"]));
    t.state("waiting", "lacks spec.colour");
    t.install_crd(things.crd(&["v1"], &["size", "colour"]));
    things.create(json!({}));
    t.written_by("p-a", "1");
    assert_eq!(crd_writes(&host, &things.name()), 0);
}

#[test]
fn the_hosts_own_crds_are_stored_as_printed_and_keep_the_fields_that_a_later_host_adds() {
    let t = Test::new();
    let later = json!({"later": {"list": [1]}});
    let document = json!({"endpoint": "e", "url": "u", "path": "p", "mark": "m", "order": 1, "later": later});
    let plugin = json!({
        "spec": {"later": later, "accepted": later, "kinds": [later]},
        "status": {"later": later, "held": later},
    });
    for (crd, fields) in offshoot::records::crds().into_iter().zip([plugin, json!({"spec": document})]) {
        // Under a group of its own, since hosts install the real ones.
        let (group, names) = (Things(&t).group(), crd["spec"]["names"].clone());
        let crd = with(crd, "metadata.name", format!("later{}.{group}", text(&names["plural"])).into());
        let kind = format!("Later{}", text(&names["kind"]));
        let names = json!({"kind": kind, "plural": format!("later{}", text(&names["plural"]))});
        let crd = with(with(crd, "spec.group", group.clone().into()), "spec.names", names);
        t.install_crd(crd.clone());
        // Were it stored in another form, applying the printed one would be a conflict.
        let installed = t.get("CustomResourceDefinition", text(&crd["metadata"]["name"]));
        assert_eq!(installed["spec"]["versions"], crd["spec"]["versions"]);
        let record = with(with(fields.clone(), "apiVersion", format!("{group}/v1").into()), "kind", kind.into());
        let stored = t.apply(with(record, "metadata.name", "p".into()));
        assert_eq!((&stored["spec"], &stored["status"]), (&fields["spec"], &fields["status"]));
    }
}
