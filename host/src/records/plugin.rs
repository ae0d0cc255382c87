//! The `Plugin` resource. `spec` is what must outlive the host; `status` is for people.
//!
//! There is no status subresource, so one guarded write changes both. The schema keeps unknown
//! fields, so a later host can add some without the right to update the definition.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::object::mark::Digest;
use crate::object::{Kind, Selection};

pub fn plugin_kind() -> Kind {
    Kind::namespaced("offshoot.dev/v1", "Plugin", "plugins")
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spec {
    /// The file that the plugin last ran from.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub file: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accepted: Option<Accepted>,
    /// Every kind of which the plugin may have children, whichever release wrote them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub kinds: Vec<Kind>,
    /// The grants and the scope whose namespaces its children may have been made from.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub namespaces: BTreeSet<String>,
}

impl Spec {
    pub fn accepted_id(&self) -> Option<Digest> {
        Digest::parse(&self.accepted.as_ref()?.release)
    }
}

/// Enough of a release to judge its successor once its bytes are gone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Accepted {
    pub release: String,
    pub version: String,
    pub parent: Kind,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub label_selector: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub field_selector: String,
    #[serde(default)]
    pub finalizes: bool,
}

impl Accepted {
    /// A selector that cannot be read stands for all parents, which errs towards holding.
    pub fn parents(&self) -> Selection {
        Selection {
            kind: self.parent.clone(),
            labels: self.label_selector.parse().unwrap_or_default(),
            fields: self.field_selector.parse().unwrap_or_default(),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Running,
    Held,
    Failed,
    Removed,
    #[default]
    #[serde(other)]
    Waiting,
}

impl State {
    pub const ALL: [Self; 5] = [Self::Running, Self::Waiting, Self::Held, Self::Failed, Self::Removed];
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_ascii_lowercase())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// What became of the plugin's file. An earlier release may be running whatever this says.
    pub state: State,
    pub reason: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// Whether the leader runs a release. The next four fields describe that one.
    pub running: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    pub synced: u64,
    pub failing: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held: Option<Held>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missing_rules: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Held {
    pub release: String,
    pub version: String,
    pub token: String,
    /// The first of the things that the release would do.
    pub findings: Vec<String>,
}

pub(super) fn crd() -> Value {
    let text = |description: &str| json!({"type": "string", "description": description});
    let count = |description: &str| json!({"type": "integer", "description": description});
    let open = |description: &str, properties: Value| json!({"type": "object", "description": description, "properties": properties, "x-kubernetes-preserve-unknown-fields": true});
    // The server stores no empty `properties`, nor a `priority` of 0, and an apply that has one conflicts.
    let kind = json!({"type": "object", "description": "A kind of which the plugin may have children.", "x-kubernetes-preserve-unknown-fields": true});
    let spec = json!({
        "file": text("The file that the plugin last ran from."),
        "accepted": open("The release that passed its trial or was approved.", json!({"release": text("Its ID.")})),
        "kinds": {"type": "array", "items": kind},
        "namespaces": {"type": "array", "items": text("A grant, or a part of the host's scope, that its lists have reached.")},
    });
    let status = json!({
        "state": text("What became of the plugin's file: running, waiting, held, failed or removed."),
        "reason": text("Why, in one word."),
        "message": text("Why, with the remedy."),
        "running": {"type": "boolean", "description": "Whether a release runs, which may be an earlier one."},
        "version": text("The version that runs."),
        "digest": text("The digest of the wasm that runs."),
        "synced": count("Parents that are in sync."),
        "failing": count("Parents whose last pass failed."),
        "held": open("The release that awaits approval.", json!({"token": text("What to add to `approve`.")})),
        "missingRules": text("The RBAC rules that the host needs for this plugin and lacks."),
    });
    let column = |name: &str, r#type: &str, path: &str| json!({"name": name, "type": r#type, "jsonPath": path});
    let properties =
        json!({"spec": open("What the host must remember.", spec), "status": open("How the plugin is doing.", status)});
    let columns = json!([
        column("Version", "string", ".status.version"),
        column("Digest", "string", ".status.digest"),
        column("State", "string", ".status.state"),
        column("Reason", "string", ".status.reason"),
        column("Synced", "integer", ".status.synced"),
        column("Failing", "integer", ".status.failing"),
        column("Age", "date", ".metadata.creationTimestamp"),
        {"name": "Message", "type": "string", "jsonPath": ".status.message", "priority": 1},
    ]);
    super::definition(
        &plugin_kind(),
        "One plugin of one Offshoot instance. Only the host writes it.",
        properties,
        columns,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_of_the_first_and_of_later_hosts_open() {
        let parent = json!({"group": "g.dev", "version": "v1", "kind": "App", "plural": "apps", "namespaced": true});
        let accepted = json!({"release": "0f", "version": "1", "parent": parent, "labelSelector": "a=b", "later": 1});
        let spec: Spec = serde_json::from_value(json!({"accepted": accepted, "kinds": [parent], "later": 1})).unwrap();
        assert_eq!(spec.accepted_id(), Digest::parse("0f"));
        assert_eq!(spec.accepted.unwrap().parents().labels.to_string(), "a=b");
        assert_eq!(spec.kinds, [Kind::namespaced("g.dev/v1", "App", "apps")]);
        let status: Status = serde_json::from_value(json!({"state": "later", "synced": 2})).unwrap();
        assert_eq!((status.state, status.synced), (State::Waiting, 2));
    }
}
