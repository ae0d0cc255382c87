//! What needs a grant is refused with the lines to add, and changes nothing until they are added.

use offshoot_tests::*;

const RBAC: &str = "rbac.authorization.k8s.io/v1";

fn object(api_version: &str, kind: &str, name: &str, mut rest: Value) -> Value {
    (rest["apiVersion"], rest["kind"], rest["metadata"]["name"]) = (api_version.into(), kind.into(), name.into());
    rest
}

fn binding(role: &str) -> Value {
    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role});
    object(RBAC, "RoleBinding", "$name", json!({"roleRef": role}))
}

/// Each script also asks for a harmless child, which must not appear either.
fn refuse_all<const N: usize>(t: &Test, host: &Host, cases: [(&str, Value, &str); N]) -> [String; N] {
    let mut messages = Vec::new();
    let cost = host.cost(|| {
        for (name, mut script, text) in cases {
            let children = [&[config_map("harmless-$name", json!({}))], items(&script["children"])].concat();
            script["children"] = children.into();
            let mut puppet = puppet(name, script);
            puppet["metadata"]["labels"] = json!({"test": t.namespace});
            t.create(puppet);
            messages.push(t.unsynced("Puppet", name, text));
        }
    });
    assert!(cost.iter().all(|call| call.starts_with("patch puppets/") && call.ends_with("/status")), "{cost:?}");
    messages.try_into().unwrap()
}

#[test]
fn undeclared_kinds_and_forged_marks_are_refused_under_any_grants() {
    let t = Test::new();
    t.plugins.settings("puppet", "grants: {namespaces: ['*'], adopt: [ConfigMap], parentFields: [metadata, spec]}");
    let host = t.run("puppet");
    let forged = |metadata: Value| json!({"children": [object("v1", "ConfigMap", "a", json!({"metadata": metadata}))]});
    let on_parent = |metadata: Value| json!({"parent": {"metadata": metadata}});
    let owner = json!([{"apiVersion": "v1", "kind": "Pod", "name": "a", "uid": "1"}]);
    refuse_all(
        &t,
        &host,
        [
            ("own", json!({"children": [object("v1", "Pod", "a", json!({}))]}), "does not declare that it owns Pod"),
            ("get", json!({"status": {"a": {"$get": "v1/ConfigMap/a"}}}), "does not declare that it reads ConfigMap"),
            ("list", json!({"status": {"a": {"$list": "v1/Secret"}}}), "does not declare that it reads Secret"),
            ("peek", json!({"status": {"a": {"$children": "v1/Pod"}}}), "does not declare that it owns Pod"),
            ("keep", json!({"keep": ["v1/Pod/a"]}), "does not declare that it owns Pod"),
            ("send", json!({"documents": [{"endpoint": "a", "path": "b", "body": {}}]}), "not declare the endpoint"),
            ("mark", forged(json!({"annotations": {"offshoot.dev/mark": "v1/a/b/c"}})), "are the host's"),
            ("label", forged(json!({"labels": {"offshoot.dev/instance": "other"}})), "are the host's"),
            ("finalizer", forged(json!({"finalizers": ["offshoot.dev/other"]})), "are the host's"),
            ("owner", forged(json!({"ownerReferences": owner})), "owner references"),
            ("path", json!({"children": [config_map("../secrets/a", json!({}))]}), "cannot name a ConfigMap"),
            ("pause", on_parent(json!({"annotations": {"offshoot.dev/paused": "true"}})), "are the host's"),
            ("reparent", on_parent(json!({"ownerReferences": owner})), "owner references"),
            ("release", on_parent(json!({"finalizers": []})), "cannot set \"finalizers\""),
        ],
    );
}

#[test]
fn each_refusal_prints_the_lines_that_lift_it() {
    let t = Test::new();
    let away = t.other_namespace("away");
    away.create(config_map("theirs", json!({"a": "b"})));
    t.create(config_map("unowned", json!({})));
    t.create(object("v1", "Secret", "theirs", json!({"stringData": {"a": "b"}})));
    let token = |name| {
        let annotations = json!({"kubernetes.io/service-account.name": "default"});
        let rest = json!({"type": "kubernetes.io/service-account-token", "metadata": {"annotations": annotations}});
        object("v1", "Secret", name, rest)
    };
    let owns = ["v1/ConfigMap", "v1/Secret", "scheduling.k8s.io/v1/PriorityClass", &format!("{RBAC}/RoleBinding")];
    let config = json!({"owns": owns, "reads": ["v1/ConfigMap", "v1/Secret"]});
    t.plugins.add("puppet").settings("puppet", json!({"config": config}));
    let host = t.host().cluster_wide().start();

    let elsewhere = object("v1", "ConfigMap", "ours", json!({"metadata": {"namespace": away.namespace}}));
    let class = object("scheduling.k8s.io/v1", "PriorityClass", &t.namespace, json!({"value": 1}));
    let read = |expression: Value| json!({"status": {"found": {"$if": expression, "then": true}}});
    let theirs = json!({"ref": "v1/ConfigMap/theirs", "namespace": away.namespace});
    let cases = [
        ("read", read(json!({"$get": theirs})), "readOnly: true"),
        ("list", read(json!({"$list": "v1/ConfigMap", "namespace": away.namespace})), "readOnly: true"),
        ("write", json!({"children": [elsewhere]}), "namespaces: ["),
        ("cluster", json!({"children": [class]}), "clusterChildren: [PriorityClass.scheduling.k8s.io]"),
        ("bind", json!({"children": [binding("view")]}), "bind: [ClusterRole/view]"),
        ("secret", read(json!({"$get": "v1/Secret/theirs"})), "secrets: true"),
        ("token", json!({"children": [token("token")]}), "tokenSecrets: true"),
        (
            "adopt",
            json!({"children": [{"body": config_map("unowned", json!({})), "adopt": true}]}),
            "adopt: [ConfigMap]",
        ),
        ("field", json!({"parent": {"spec": {"extra": 1}}}), "parentFields: [spec.extra]"),
    ];
    let names = cases.clone().map(|(name, ..)| name);
    for (name, message) in names.into_iter().zip(refuse_all(&t, &host, cases)) {
        let lines = message.split_once("settings:\n").unwrap().1;
        t.plugins.settings("puppet", format!("config: {config}\n{lines}"));
        t.synced("Puppet", name);
        t.get("ConfigMap", &format!("harmless-{name}"));
    }
}

#[test]
fn a_grant_reaches_no_further_than_it_says() {
    let t = Test::new();
    let [open, visible, closed] = ["open", "visible", "closed"].map(|suffix| t.other_namespace(suffix));
    let team =
        |api: &Api, team: Value| t.patch("Namespace", &api.namespace, json!({"metadata": {"labels": {"team": team}}}));
    team(&open, t.namespace.clone().into());
    for api in [&open, &visible, &closed] {
        api.create(object("v1", "ConfigMap", "a", json!({"metadata": {"labels": {"listed": t.namespace}}})));
    }
    let account = json!({"annotations": {"kubernetes.io/service-account.name": "default"}});
    t.create(object(
        "v1",
        "Secret",
        "token",
        json!({"type": "kubernetes.io/service-account-token", "metadata": account}),
    ));
    let config = json!({"owns": ["v1/ConfigMap", format!("{RBAC}/RoleBinding"), format!("{RBAC}/Role")], "reads": ["v1/ConfigMap", "v1/Secret"]});
    let grants = json!({
        "namespaces": [{"selector": format!("team={}", t.namespace)}, {"name": visible.namespace, "readOnly": true}],
        "rbac": {"kinds": ["RoleBinding"], "bind": ["ClusterRole/view"]},
        "secrets": true,
    });
    t.plugins.add("puppet").settings("puppet", json!({"config": config, "grants": grants}));
    let host = t.host().cluster_wide().start();

    let child_in = |api: &Api| object("v1", "ConfigMap", "ours", json!({"metadata": {"namespace": api.namespace}}));
    refuse_all(
        &t,
        &host,
        [
            ("read-only", json!({"children": [child_in(&visible)]}), "may not write ConfigMap"),
            ("unselected", json!({"children": [child_in(&closed)]}), "may not write ConfigMap"),
            ("admin", json!({"children": [binding("cluster-admin")]}), "bind: [ClusterRole/cluster-admin]"),
            ("role", json!({"children": [object(RBAC, "Role", "a", json!({}))]}), "kinds: [Role]"),
            ("token", json!({"logs": [{"$get": "v1/Secret/token"}]}), "tokenSecrets: true"),
            ("tokens", json!({"logs": [{"$list": "v1/Secret", "namespace": t.namespace}]}), "tokenSecrets: true"),
        ],
    );

    let listed =
        json!({"$list": "v1/ConfigMap", "labels": format!("listed={}", t.namespace), "at": "/metadata/namespace"});
    let mut granted = puppet("granted", json!({"children": [child_in(&open)], "status": {"listed": listed}}));
    granted["metadata"]["labels"] = json!({"test": t.namespace});
    t.create(granted);
    assert_eq!(t.synced("Puppet", "granted")["status"]["listed"], json!([open.namespace, visible.namespace]));

    team(&open, Value::Null);
    t.unsynced("Puppet", "granted", "may not write ConfigMap");
    open.get("ConfigMap", "ours");
}

#[test]
fn a_secret_is_not_read_as_a_child_unless_it_is_one() {
    let t = Test::new();
    t.create(object("v1", "Secret", "theirs", json!({"stringData": {"a": "b"}})));
    t.plugins.settings("puppet", "config: {owns: [v1/Secret]}");
    let _host = t.run("puppet");
    let seen =
        json!({"all": {"$children": "v1/Secret", "at": "/metadata/name"}, "theirs": {"$child": "v1/Secret/theirs"}});
    for name in ["first", "second"] {
        t.create(puppet(name, json!({"children": [object("v1", "Secret", "$name", json!({}))], "status": seen})));
        let status = &t.synced("Puppet", name)["status"];
        assert_eq!((&status["all"], &status["theirs"]), (&json!([name]), &Value::Null));
    }
}

#[test]
fn a_kind_declared_with_another_scope_or_plural_never_runs() {
    for read in [json!({"kind": "v1/Pod", "namespaced": false}), json!({"kind": "v1/Harmless", "plural": "pods"})] {
        let t = Test::new();
        t.plugins.add("puppet").settings("puppet", json!({"config": {"reads": [read]}}));
        let host = t.host().spawn();
        t.wait("Plugin", &format!("puppet.{}", t.namespace), |plugin| plugin["status"]["reason"] == "WatchFailed");
        t.create(puppet("p", json!({})));
        host.wait_log("cannot watch");
        host.idle();
        assert_eq!(host.metrics().total("passes_total"), 0);
    }
}

#[test]
fn a_child_that_a_withdrawn_grant_leaves_behind_is_reported() {
    let t = Test::new();
    let other = t.other_namespace("other");
    t.plugins.add("puppet").settings("puppet", json!({"grants": {"namespaces": [other.namespace]}}));
    let host = t.host().also("--namespace", &other.namespace).start();
    let child = object("v1", "ConfigMap", "far", json!({"metadata": {"namespace": other.namespace}}));
    t.create(puppet("p", json!({"children": [child]})));
    t.synced("Puppet", "p");

    t.plugins.settings("puppet", json!({}));
    t.unsynced("Puppet", "p", "Refused");
    t.patch("Puppet", "p", json!({"spec": {"children": null}}));
    eventually("the parent names the child", || {
        let names_it = |event: &Value| event["message"].as_str().is_some_and(|message| message.contains("other/far"));
        t.events("p").iter().any(|event| event["reason"] == "ChildrenBeyondGrants" && names_it(event))
    });
    host.settled();
    assert!(other.exists("ConfigMap", "far"));
}

/// The parser lists the fields that it knows when it meets one that it does not.
#[test]
fn the_manual_names_every_setting() {
    for (page, settings) in [
        ("docs/releases.md", "{unknown: 1}"),
        ("docs/security.md", "limits: {unknown: 1}"),
        ("docs/security.md", "grants: {unknown: 1}"),
        ("docs/security.md", "grants: {rbac: {unknown: 1}}"),
        ("docs/security.md", "grants: {namespaces: [{unknown: 1}]}"),
        ("docs/endpoints.md", "grants: {endpoints: {a: {unknown: 1}}}"),
    ] {
        let text = std::fs::read_to_string(repository().join(page)).unwrap();
        let error = offshoot::settings::Settings::parse("x.yaml", settings.as_bytes()).unwrap_err().to_string();
        let (_, known) = error.split_once("`, expected ").unwrap_or_else(|| panic!("{error}"));
        assert!(known.contains('`'), "{error}");
        for field in known.split('`').skip(1).step_by(2) {
            let forms = [format!("`{field}`"), format!("{field}:")];
            assert!(forms.iter().any(|form| text.contains(form)), "{page} lacks {field}");
        }
    }
}

#[test]
fn the_settings_in_the_manual_parse() {
    for page in ["docs/security.md", "docs/endpoints.md"] {
        let text = std::fs::read_to_string(repository().join(page)).unwrap();
        let blocks: Vec<_> = text.split("```yaml\n").skip(1).filter_map(|rest| rest.split("```").next()).collect();
        assert!(!blocks.is_empty());
        for block in blocks {
            let settings = offshoot::settings::Settings::parse(page, block.as_bytes()).unwrap();
            assert_eq!(settings.limits, Default::default(), "the manual shows the default limits");
        }
    }
}
