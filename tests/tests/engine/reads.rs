//! Every read is a subscription, and a change wakes exactly the parents that read it.

use offshoot_tests::*;

use crate::bodies::*;
use crate::stage::*;

fn reading(reads: Value) -> Stage {
    Stage::with(json!({"config": {"owns": [], "reads": reads}}))
}

/// A parent that logs each of its passes, and shows what it read as `status.seen`.
fn reader(s: &Stage, name: &str, read: Value) {
    s.create(s.parent(name, json!({"logs": ["ran:$name:"], "status": {"seen": read}})));
    s.synced("Puppet", name);
}

fn woken_by<T>(s: &Stage, action: impl FnOnce() -> T) -> Vec<String> {
    s.host.settled();
    let before = s.host.logs().len();
    action();
    s.host.settled();
    let logs = s.host.logs().split_off(before);
    s.names("Puppet").into_iter().filter(|name| logs.contains(&format!("ran:{name}:"))).collect()
}

fn labelled(name: &str, team: &str) -> Value {
    with(&map(name, "1"), "metadata/labels/team", team)
}

#[test]
fn a_get_wakes_its_reader_on_creation_change_and_deletion_and_nobody_else() {
    let s = reading(json!(["v1/ConfigMap"]));
    for name in ["a", "b"] {
        reader(&s, name, json!({"$get": "v1/ConfigMap/$name", "at": "/data/key", "or": "missing"}));
    }
    let seen = || s.get("Puppet", "a")["status"]["seen"].take();
    assert_eq!(seen(), "missing");
    assert_eq!((woken_by(&s, || s.create(map("a", "1"))), seen()), (vec!["a".into()], json!("1")));
    assert_eq!((woken_by(&s, || s.apply(map("a", "2"))), seen()), (vec!["a".into()], json!("2")));
    assert_eq!(woken_by(&s, || s.create(map("unread", "1"))), NOTHING);
    assert_eq!((woken_by(&s, || s.delete("ConfigMap", "a")), seen()), (vec!["a".into()], json!("missing")));
    assert!(!s.host.requests().iter().any(|request| request.is("get", "configmaps")));
    s.rests();
}

#[test]
fn a_list_wakes_its_reader_when_an_object_enters_changes_in_or_leaves_it() {
    let s = reading(json!(["v1/ConfigMap"]));
    for team in ["blue", "red"] {
        let list =
            json!({"$list": "v1/ConfigMap", "namespace": s.namespace, "labels": "team=$name", "at": "/metadata/name"});
        reader(&s, team, list);
    }
    let seen = |team| s.get("Puppet", team)["status"]["seen"].take();
    assert_eq!(woken_by(&s, || ["z", "a", "m"].map(|name| s.apply(labelled(name, "red")))), ["red"]);
    assert_eq!(seen("red"), json!(["a", "m", "z"]));
    assert_eq!(woken_by(&s, || s.patch("ConfigMap", "a", map("a", "2"))), ["red"]);
    assert_eq!(woken_by(&s, || s.apply(labelled("other", "green"))), NOTHING);
    assert_eq!(woken_by(&s, || s.apply(labelled("m", "blue"))), ["blue", "red"]);
    assert_eq!(woken_by(&s, || s.delete("ConfigMap", "z")), ["red"]);
    assert_eq!([seen("blue"), seen("red")], [json!(["m"]), json!(["a"])]);
    s.rests();
}

#[test]
fn a_read_that_the_last_pass_did_not_make_wakes_nobody() {
    let s = reading(json!(["v1/ConfigMap"]));
    s.create(map("switch", "on"));
    let switch = json!({"$get": "v1/ConfigMap/switch", "at": "/data/key"});
    reader(&s, "p", json!({"$if": switch, "equals": "on", "then": {"$get": "v1/ConfigMap/source", "at": "/data/key"}}));
    assert_eq!(woken_by(&s, || s.apply(map("source", "1"))), ["p"]);
    assert_eq!(woken_by(&s, || s.apply(map("switch", "off"))), ["p"]);
    assert_eq!(woken_by(&s, || s.apply(map("source", "2"))), NOTHING);
    s.rests();
}

#[test]
fn a_declared_selector_hides_what_it_does_not_match() {
    let s = reading(json!([{"kind": "v1/ConfigMap", "labels": "team=red"}]));
    reader(&s, "p", json!({"$get": "v1/ConfigMap/a", "at": "/data/key", "or": "missing"}));
    assert_eq!(woken_by(&s, || s.apply(labelled("a", "blue"))), NOTHING);
    s.apply(labelled("a", "red"));
    s.wait_status("seen", "1");
    s.apply(labelled("a", "blue"));
    s.wait_status("seen", "missing");
    s.rests();
}

#[test]
fn a_list_across_namespaces_covers_only_those_that_are_granted() {
    let t = Test::new();
    let [granted, closed] = ["granted", "closed"].map(|suffix| t.other_namespace(suffix));
    let grants = json!({"namespaces": [{"name": granted.namespace, "readOnly": true}]});
    let settings = json!({"config": {"owns": [], "reads": ["v1/ConfigMap"]}, "grants": grants});
    let s = Stage::on(t, settings, HostBuilder::cluster_wide);
    reader(&s, "p", json!({"$list": "v1/ConfigMap", "labels": "team=red", "at": "/metadata/name"}));
    assert_eq!(woken_by(&s, || closed.apply(labelled("closed", "red"))), NOTHING);
    granted.apply(labelled("granted", "red"));
    s.apply(labelled("own", "red"));
    s.wait_status("seen", json!(["own", "granted"]));

    let read = json!({"$get": {"ref": "v1/ConfigMap/closed", "namespace": closed.namespace}});
    assert!(s.fail(json!({"status": {"seen": read}}), "Refused").contains(&closed.namespace));
    s.rests();
}

#[test]
fn a_cluster_scoped_kind_is_read_without_a_grant_and_an_undeclared_kind_not_at_all() {
    let s = Stage::cluster_wide(json!({"config": {"reads": ["scheduling.k8s.io/v1/PriorityClass"]}}));
    reader(&s, "p", json!({"$get": format!("scheduling.k8s.io/v1/PriorityClass/{}", s.namespace), "at": "/value"}));
    s.create(priority_class(&s.namespace));
    s.wait_status("seen", 1);
    assert!(s.fail(json!({"status": {"seen": {"$get": "v1/Service/a"}}}), "Refused").contains("Service"));
    s.rests();
}

#[test]
fn an_invalid_input_is_tried_again_when_what_was_read_changes() {
    let s = Stage::with(json!({"config": {"reads": ["v1/ConfigMap"]}}));
    let invalid = json!({"$if": {"$get": "v1/ConfigMap/source"}, "else": "no source"});
    s.fail(json!({"invalid": invalid, "children": [map("a", "1")]}), "no source");
    s.create(map("source", "1"));
    s.synced("Puppet", "p");
    assert!(s.exists("ConfigMap", "a"));
    s.rests();
}

#[test]
fn a_childs_status_that_vanishes_and_returns_reaches_the_parent() {
    let s = Stage::owning(&["v1/Service"]);
    let address = json!({"$child": "v1/Service/app", "at": "/status/loadBalancer/ingress/0/hostname", "or": "none"});
    s.play(json!({"children": [with(&service(), "spec/type", "LoadBalancer")], "status": {"address": address}}));
    let assigned = json!([{"hostname": "lb.example.com"}]);
    for (ingress, shown) in [(&assigned, "lb.example.com"), (&Value::Null, "none"), (&assigned, "lb.example.com")] {
        let cost = s.host.cost(|| s.patch_status("Service", "app", json!({"loadBalancer": {"ingress": ingress}})));
        assert_eq!(cost, ["patch puppets/p/status"]);
        assert_eq!(s.p()["status"]["address"], shown);
    }
    s.rests();
}

#[test]
fn an_update_calls_a_reader_of_the_childs_status_again_only_if_it_changes_that_status() {
    let s = Stage::owning(&["v1/Service"]);
    let address = json!({"$childStatus": "v1/Service/app", "at": "/loadBalancer/ingress/0/hostname", "or": "none"});
    let script = |service: &Value| json!({"logs": ["ran:p:"], "children": [service], "status": {"address": address}});
    let balanced = with(&service(), "spec/type", "LoadBalancer");
    s.play(script(&balanced));
    s.patch_status("Service", "app", json!({"loadBalancer": {"ingress": [{"hostname": "lb.example.com"}]}}));
    s.wait_status("address", "lb.example.com");
    let calls_for = |service: &Value| {
        let calls = || (s.host.settled(), s.host.logs().matches("ran:p:").count()).1;
        let before = calls();
        s.play(script(service));
        calls() - before
    };
    assert_eq!(calls_for(&with(&balanced, "metadata/labels/team", "a")), 1);
    // The server clears the status of a Service that is no longer a load balancer.
    assert_eq!(calls_for(&with(&service(), "spec/type", "ClusterIP")), 2);
    assert_eq!(s.p()["status"]["address"], "none");
    s.rests();
}

#[test]
fn children_are_only_the_parents_own() {
    let s = Stage::new();
    s.create(map("foreign", "1"));
    s.create(s.parent("other", json!({"children": [map("theirs", "1")]})));
    s.synced("Puppet", "other");
    let status = json!({
        "all": {"$children": "v1/ConfigMap", "at": "/metadata/name"},
        "theirs": {"$child": "v1/ConfigMap/theirs", "or": "hidden"},
    });
    s.play(json!({"children": [map("b", "1"), map("a", "1")], "status": status}));
    assert_eq!(s.wait_status("all", json!(["a", "b"]))["status"]["theirs"], "hidden");
    s.rests();
}

#[test]
fn is_current_lets_one_child_wait_for_another() {
    let s = Stage::new();
    let script = |first: Value, second: Value| {
        let current = json!({"$isCurrent": first});
        let keep = json!({"$if": current, "else": "v1/ConfigMap/a-second"});
        json!({"children": [{"$if": current, "then": second}, first], "keep": [keep]})
    };
    for value in ["1", "2"] {
        s.play(script(map("z-first", value), map("a-second", value)));
        assert_eq!(s.get("ConfigMap", "a-second")["data"]["key"], value);
    }
    assert_eq!(s.writes("configmaps"), ["patch configmaps/z-first", "patch configmaps/a-second"].repeat(2));
    s.rests();
}

#[test]
fn config_reaches_the_plugin_and_a_change_of_it_reaches_the_children() {
    let s = Stage::with(json!({"config": {"greeting": "hello"}}));
    s.children(&[&config_map("a", json!({"key": {"$config": "/greeting"}}))]);
    assert_eq!(s.get("ConfigMap", "a")["data"]["key"], "hello");
    s.plugins.settings("puppet", json!({"config": {"greeting": "goodbye"}}));
    s.wait_at("ConfigMap", "a", "/data/key", "goodbye");
    s.rests();
}
