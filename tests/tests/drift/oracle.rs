//! Judges one verdict of `drift` by asking the server what an apply would change.

use std::sync::atomic::{AtomicUsize, Ordering};

use offshoot::cluster::{ApiError, Cluster, Mandate, Part, Writer};
use offshoot::object::{Kind, Name, Object};
use offshoot::plan::fields::{Absorb, absorb, drift};
use serde_json::{Map, Value, json};

use crate::edits::Edit;

const US: &str = "offshoot/oracle";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    /// The edit does not fit the object, or the server refused or undid it.
    NoEdit,
    Intact,
    Drifted,
    /// An apply would change no value, but would win a field back. Either verdict is right.
    ChangedHands,
    /// Drifted, and the server refuses the repair. Only `recreate` mends it.
    Irreparable,
    FalseDrift,
    Missed,
    /// Still drifted after the repair, so the host would write for ever.
    Unsettled,
}

/// How the other writer sends its edit.
#[derive(Clone, Copy, Debug)]
pub enum Via {
    Update,
    Apply,
}

pub struct Oracle {
    cluster: Cluster,
    namespace: String,
    us: Writer,
    rival: Writer,
    copies: AtomicUsize,
}

/// A normalised body, and what the server made of it.
pub struct Applied {
    pub kind: Kind,
    pub body: Value,
    pub live: Object,
}

impl Oracle {
    pub fn new(cluster: Cluster, namespace: &str) -> Self {
        let [us, rival] = [US, "rival"].map(|manager| Writer::new(&cluster, &Mandate::forever(), manager));
        Self { cluster, namespace: namespace.into(), us, rival, copies: AtomicUsize::new(0) }
    }

    /// Applies the body under a new name.
    pub async fn copy(&self, kind: &Kind, body: &Value) -> Applied {
        let name = format!("{}-{}", self.namespace, self.copies.fetch_add(1, Ordering::Relaxed));
        let mut body = body.clone();
        body["metadata"]["name"] = json!(name);
        let name = Name::new(if kind.namespaced { &self.namespace } else { "" }, &name);
        let live = self.us.apply(kind, &name, &body).await.unwrap_or_else(|error| panic!("{body}: {error}"));
        Applied { kind: kind.clone(), body, live }
    }

    /// Whether the server stored a change.
    pub async fn edit(&self, applied: &mut Applied, edit: &Edit, via: Via) -> bool {
        let Applied { kind, body, live } = applied;
        let reply = match via {
            Via::Update => {
                let before = live.value();
                let Some(after) = edit.of(&before, body) else { return false };
                self.rival.patch(kind, live.name(), Part::Main, &merge_patch(&before, &after)).await
            }
            Via::Apply => {
                let Some(theirs) = edit.of(body, body) else { return false };
                self.rival.apply(kind, live.name(), &theirs).await
            }
        };
        match reply {
            Ok(edited) => std::mem::replace(live, edited).version() != live.version(),
            Err(ApiError::Refused { .. }) => false,
            Err(error) => panic!("{edit:?}: {error}"),
        }
    }

    /// The second value explains an outcome that is wrong.
    pub async fn judge(&self, applied: &Applied) -> (Outcome, String) {
        let Applied { kind, body, live } = applied;
        let verdict = drift(body, live, US);
        let tried = self.us.dry_run().apply(kind, live.name(), body).await;
        let change = match &tried {
            Ok(after) => merge_patch(&content(live), &content(after)),
            Err(error) => json!(error.to_string()),
        };
        let outcome = match (&tried, verdict.is_empty(), change == json!({})) {
            (_, true, true) => Outcome::Intact,
            (_, true, false) => Outcome::Missed,
            (Ok(after), false, true) if our_fields(after) == our_fields(live) => Outcome::FalseDrift,
            (_, false, same) => match self.repair(applied).await {
                Err(_) => Outcome::Irreparable,
                Ok(repaired) if !drift(body, &repaired, US).is_empty() => Outcome::Unsettled,
                Ok(_) if same => Outcome::ChangedHands,
                Ok(_) => Outcome::Drifted,
            },
        };
        (outcome, format!("found {verdict:?}; an apply gives {change}"))
    }

    /// As the host does it.
    async fn repair(&self, Applied { kind, body, live }: &Applied) -> Result<Object, ApiError> {
        let refusal = match self.us.apply(kind, live.name(), body).await {
            Err(error) if error.is(422) => error,
            reply => return reply,
        };
        let whole = self.cluster.get_whole(kind, live.name()).await?.expect("nothing deletes a copy");
        let managed = &whole["metadata"]["managedFields"];
        let managed = absorb(managed, US, &kind.api_version(), body, Absorb::Refused).ok_or(refusal)?;
        self.us.patch(kind, live.name(), Part::Main, &json!({"metadata": {"managedFields": managed}})).await?;
        self.us.apply(kind, live.name(), body).await
    }
}

fn our_fields(object: &Object) -> Option<Value> {
    object.applied_by(US).map(|entry| Value::clone(&entry.fields()))
}

/// Without the counters that the server keeps.
fn content(object: &Object) -> Value {
    let mut value = object.value();
    for pointer in ["/metadata", "/metadata/annotations"] {
        if let Some(Value::Object(fields)) = value.pointer_mut(pointer) {
            fields.retain(|name, _| name != "resourceVersion" && !name.ends_with("generation"));
        }
    }
    value
}

fn merge_patch(before: &Value, after: &Value) -> Value {
    let (Value::Object(before), Value::Object(after)) = (before, after) else { return after.clone() };
    let removed = before.keys().filter(|name| !after.contains_key(*name)).map(|name| (name.clone(), Value::Null));
    let changed = after.iter().filter(|(name, value)| before.get(*name) != Some(value));
    let changed =
        changed.map(|(name, value)| (name.clone(), merge_patch(before.get(name).unwrap_or(&Value::Null), value)));
    Map::from_iter(removed.chain(changed)).into()
}
