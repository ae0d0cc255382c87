//! Records stay in the host's namespace, and both the printed roles and the chart's cover them.

use std::process::Command;

use offshoot_tests::*;

use crate::{RECORD, Rig};

/// A parent's namespace that is not the host's.
fn tenant(t: &Rig) -> Api {
    let mut grant = t.gateway.grant();
    grant["checkEvery"] = "24h".into();
    t.grant_all(json!({"gateway": grant, "other": grant}));
    t.apply_manifests(&["crds"]);
    t.other_namespace("tenant")
}

fn start_as(t: &Rig, account: &str, tenant: &Api) -> Host {
    t.host().flag("--namespace", &tenant.namespace).user(&t.service_account(account)).start()
}

/// Has the host list, watch, create, change, read and delete records.
fn use_every_verb(t: &Rig, host: &Host, tenant: &Api) {
    for port in [1, 2] {
        tenant.apply(puppet("p", json!({"documents": [t.upstream("a", port)]})));
        tenant.synced("Puppet", "p");
    }
    assert_eq!((t.names(RECORD).len(), tenant.names(RECORD).len()), (1, 0));
    let table = stdout_of(t.kubectl().args(["get", "documentrecords"]));
    assert!(table.contains(&format!("{}/p ", tenant.namespace)) && table.contains(&t.gateway.proxy.url()), "{table}");
    t.gateway.remove("upstreams", "a");
    tenant.create(puppet("q", json!({"documents": [t.upstream("a", 3)]})));
    tenant.unsynced("Puppet", "q", "it belongs to");
    for parent in ["q", "p"] {
        tenant.delete("Puppet", parent);
        tenant.wait_gone("Puppet", parent);
    }
    t.wait_empty();
    // A host that is confined to namespaces still looks whether it may read the plugin's CRD.
    assert_eq!(host.forbidden().iter().find(|series| !series.contains("CustomResourceDefinition")), None);
}

#[test]
fn the_printed_roles_suffice() {
    let t = Rig::new();
    let tenant = tenant(&t);
    t.grant_roles(&["--namespace", &tenant.namespace]);
    use_every_verb(&t, &start_as(&t, "default", &tenant), &tenant);
}

#[test]
fn the_charts_role_suffices_for_records() {
    let t = Rig::new();
    let tenant = tenant(&t);
    let mut helm = Command::new("helm");
    helm.env("HOME", &t.scratch).env("KUBECONFIG", t.cluster.control_plane.kubeconfig());
    helm.args(["template", "offshoot", "--namespace", &t.namespace]).arg(repository().join("deploy/chart"));
    helm.arg(format!("--set=instance={},scope.namespaces={{{}}}", t.namespace, tenant.namespace));
    let mut objects = yaml_documents(&stdout_of(&mut helm));
    objects.retain(|object| ["ServiceAccount", "Role", "RoleBinding"].iter().any(|kind| object["kind"] == *kind));
    let flags =
        ["rbac", "--host-namespace", &t.namespace, "--instance", &t.namespace, "--namespace", &tenant.namespace];
    let printed = yaml_documents(&stdout_of(&mut t.manifests(&flags)));
    // The plugin's own roles, and none in the host's namespace.
    objects.extend(printed.into_iter().filter(|object| object["metadata"]["namespace"] == *tenant.namespace));
    for object in &objects {
        t.within(object["metadata"]["namespace"].as_str().unwrap_or(&t.namespace)).create(object.clone());
    }
    objects.iter().for_each(|role| t.wait_in_force(role, "offshoot"));
    use_every_verb(&t, &start_as(&t, "offshoot", &tenant), &tenant);
}

#[test]
fn disown_finds_the_records_of_one_namespace_with_no_right_to_the_others() {
    disown_as_a_confined_user(|_| Vec::new());
}

#[test]
fn disown_finds_the_records_in_the_named_host_namespace_once_the_plugin_resource_is_gone() {
    disown_as_a_confined_user(|t| {
        t.names("Plugin").iter().for_each(|name| t.delete("Plugin", name));
        vec!["--kind", "puppets,documentrecords"]
    });
}

/// `prepare` runs once the host has stopped, and gives further flags.
fn disown_as_a_confined_user(prepare: fn(&Rig) -> Vec<&'static str>) {
    let t = Rig::new();
    let tenant = tenant(&t);
    let host = t.host().also("--namespace", &tenant.namespace).start();
    t.deliver("p", &[t.upstream("stays", 1)]);
    tenant.create(puppet("p", json!({"documents": [t.upstream("disowned", 1)]})));
    tenant.synced("Puppet", "p");
    host.stop();

    t.grant_roles(&["--namespace", &tenant.namespace]);
    let (plane, file) = (&t.cluster.control_plane, t.scratch.join("confined.kubeconfig"));
    let user = t.service_account("default");
    let config = offshoot::local::kubeconfig(plane.server(), plane.certificate(), &user, &tenant.namespace);
    std::fs::write(&file, config.to_string()).unwrap();
    let arguments = ["disown", "puppet", "-n", &tenant.namespace, "--host-namespace", &t.namespace, "-y", "--force"];
    stdout_of(t.command(&arguments).args(prepare(&t)).env("KUBECONFIG", &file));

    let paths: Vec<_> = t.list(RECORD).iter().map(|record| record["spec"]["path"].clone()).collect();
    assert_eq!(paths, [format!("/apisix/admin/upstreams/{}", t.id("stays"))]);
    assert_eq!(t.gateway.names("upstreams"), ["disowned", "stays"]);
    assert!(items(&tenant.get("Puppet", "p")["metadata"]["finalizers"]).is_empty());
}
