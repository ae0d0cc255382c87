//! What the bare clients write.

use offshoot::object::mark::{self, Digest, Owner};
use offshoot::object::{Kind, Object};
use serde_json::{Value, json};

use crate::stage::{child_kinds, webapps};

pub fn status(app: &Object) -> Value {
    let synced = json!({
        "type": "Synced", "status": "True", "reason": "Synced", "message": "",
        "observedGeneration": app.generation(), "lastTransitionTime": "2020-01-01T00:00:00Z",
    });
    json!({"status": {"observedGeneration": app.generation(), "readyReplicas": 0, "conditions": [synced]}})
}

/// For applies that only create.
pub fn marked_children(app: &Object) -> [Value; 3] {
    let mut bodies = children(app);
    for (kind, body) in child_kinds().iter().zip(&mut bodies) {
        add_marks(app, kind, body);
        body["metadata"]["resourceVersion"] = "1".into();
    }
    bodies
}

pub fn add_marks(app: &Object, kind: &Kind, body: &mut Value) {
    let owner = Owner::new(&"webapp".into(), &webapps(), app);
    body["metadata"]["annotations"] = json!({
        mark::HASH: Digest::of_json(body),
        mark::MARK: owner.mark_annotation(kind, app.name()),
        mark::PARENT: owner.parent_annotation(),
    });
    body["metadata"]["labels"][mark::PLUGIN_LABEL] = "webapp".into();
    body["metadata"]["labels"][mark::INSTANCE_LABEL] = "default".into();
    body["metadata"]["ownerReferences"] = owners(app);
}

fn owners(app: &Object) -> Value {
    json!([{
        "apiVersion": webapps().api_version(), "kind": "WebApp", "name": app.name().name, "uid": app.uid(),
        "controller": true, "blockOwnerDeletion": true,
    }])
}

/// In the order of [`child_kinds`].
pub fn children(app: &Object) -> [Value; 3] {
    let (name, spec) = (&app.name().name, &app.value()["spec"]);
    let labels = json!({"app.kubernetes.io/name": "webapp", "app.kubernetes.io/instance": name});
    let metadata = json!({"name": name, "labels": labels, "ownerReferences": owners(app)});
    let container = json!({
        "name": "app", "image": spec["image"], "ports": [{"containerPort": spec["port"]}],
        "envFrom": [{"configMapRef": {"name": name}}],
    });
    let template = json!({
        "metadata": {"labels": labels, "annotations": {"checksum/config": Digest::of_json(&spec["config"]).to_string()[..16]}},
        "spec": {"containers": [container]},
    });
    let service = json!({"selector": labels, "ports": [{"port": spec["port"]}]});
    let deployment = json!({"replicas": spec["replicas"], "selector": {"matchLabels": labels}, "template": template});
    [
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": spec["config"]}),
        json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": service}),
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": deployment}),
    ]
}
