//! Puts the host's marks on a child, and tells whether they are still there.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Wanted;
use crate::object::mark::{self, Cleanup, Owner};
use crate::object::{Kind, Object, OwnerReference, Text};

/// Marks children for one parent, on one host instance.
#[derive(Clone, Debug)]
pub struct Marker {
    pub owner: Owner,
    pub parent_kind: Kind,
    pub instance: Text,
    pub manager: String,
}

impl Marker {
    pub fn new(plugin: &Text, instance: &Text, parent_kind: &Kind, parent: &Object) -> Self {
        Self {
            owner: Owner::new(plugin, parent_kind, parent),
            parent_kind: parent_kind.clone(),
            instance: instance.clone(),
            manager: mark::field_manager(plugin),
        }
    }

    /// Whether the marks prove that this object is a child of this very parent.
    pub fn owns(&self, object: &Object) -> bool {
        object.claim().is_some_and(|claim| claim.owner == self.owner)
    }

    /// The body as it is applied.
    pub fn marked(&self, wanted: &Wanted) -> Value {
        json!(overlaid(&wanted.body, &self.marked_metadata(wanted)))
    }

    /// A body that has only the child's `metadata`, with the marks.
    pub fn marked_metadata(&self, wanted: &Wanted) -> Value {
        let mut body = Value::from_iter([("metadata", wanted.body["metadata"].clone())]);
        let metadata = &mut body["metadata"];
        self.label(metadata);
        for (key, value) in self.annotations(wanted) {
            if let Some(value) = value {
                metadata["annotations"][key] = value.into();
            }
        }
        metadata["annotations"][mark::HASH] = wanted.hash.to_string().into();
        if wanted.cleanup == Cleanup::OwnerReference {
            metadata["ownerReferences"] = json!([self.reference()]);
        }
        body
    }

    /// A merge patch that makes an existing object this parent's, and changes none of its content.
    pub fn claim(&self, wanted: &Wanted, live: &Object) -> Value {
        let mut owners = live.metadata().owner_references;
        owners.retain(|owner| !self.names_parent(owner));
        owners.extend((wanted.cleanup == Cleanup::OwnerReference).then(|| self.reference()));
        let mut metadata = json!({"ownerReferences": owners});
        self.label(&mut metadata);
        let was_detached = live.claim().is_some_and(|claim| claim.cleanup != Cleanup::OwnerReference);
        for (key, value) in self.annotations(wanted) {
            // Annotations for Argo CD that we did not put there are somebody else's.
            if value.is_some() || was_detached || key == mark::CLEANUP {
                metadata["annotations"][key] = value.into();
            }
        }
        guarded(json!({"metadata": metadata}), live)
    }

    pub(super) fn is_intact(&self, wanted: &Wanted, live: &Object) -> bool {
        let has_label = |key, value| live.labels().get(key) == Some(value);
        let claimed = live.claim().is_some_and(|claim| {
            claim.owner == self.owner
                && claim.cleanup == wanted.cleanup
                && claim.reference.as_ref()
                    == (wanted.cleanup == Cleanup::OwnerReference).then_some(&self.parent_kind.version)
        });
        let spared_by_argo = || {
            let annotations = live.metadata().annotations;
            mark::ARGO_ANNOTATIONS.iter().all(|(key, _)| annotations.contains_key(*key))
        };
        claimed
            && has_label(mark::PLUGIN_LABEL, &self.owner.plugin)
            && has_label(mark::INSTANCE_LABEL, &self.instance)
            && (wanted.cleanup == Cleanup::OwnerReference || spared_by_argo())
    }

    /// Whether a reference is to this parent, or to an earlier one of its kind and name.
    pub(super) fn names_parent(&self, reference: &OwnerReference) -> bool {
        let kind = crate::object::GroupKind::of(&reference.api_version, &reference.kind);
        kind == self.parent_kind.group_kind() && *reference.name == *self.owner.parent.name
    }

    fn label(&self, metadata: &mut Value) {
        metadata["labels"][mark::PLUGIN_LABEL] = Value::from(&*self.owner.plugin);
        metadata["labels"][mark::INSTANCE_LABEL] = Value::from(&*self.instance);
    }

    fn annotations(&self, wanted: &Wanted) -> impl Iterator<Item = (&'static str, Option<String>)> {
        let detached = wanted.cleanup != Cleanup::OwnerReference;
        let own = [
            (mark::PARENT, Some(self.owner.parent_annotation())),
            (mark::MARK, Some(self.owner.mark_annotation(&wanted.kind, &wanted.name))),
            (mark::CLEANUP, wanted.cleanup.annotation().map(str::to_owned)),
        ];
        own.into_iter().chain(mark::ARGO_ANNOTATIONS.map(|(key, value)| (key, detached.then(|| value.to_owned()))))
    }

    fn reference(&self) -> OwnerReference {
        OwnerReference {
            api_version: self.parent_kind.api_version(),
            kind: self.parent_kind.name.to_string(),
            name: self.owner.parent.name.to_string(),
            uid: self.owner.parent_uid.clone(),
            controller: Some(true),
            block_owner_deletion: Some(true),
        }
    }
}

/// A body with the top-level fields of another in place of its own, and nothing copied.
pub fn overlaid<'a>(body: &'a Value, top: &'a Value) -> BTreeMap<&'a String, &'a Value> {
    [body, top].into_iter().filter_map(Value::as_object).flatten().collect()
}

/// Makes a body or a patch fail unless it meets this very version of the object.
pub fn guarded(mut body: Value, live: &Object) -> Value {
    for (field, value) in [("uid", &*live.uid().0), ("resourceVersion", &*live.version().0)] {
        match &mut body {
            Value::Array(steps) => {
                steps.push(json!({"op": "add", "path": format!("/metadata/{field}"), "value": value}))
            }
            body => body["metadata"][field] = value.into(),
        }
    }
    body
}
