//! The marks that the host stores on children and parents. Every later release must read these.
//!
//! Labels and annotations get copied, so they prove nothing alone. The proof is the `mark`
//! annotation, whose digest binds the plugin and the parent to the child's own identity.

use std::fmt;

use sha2::{Digest as _, Sha256};

use super::text::{Text, shared};
use super::{Kind, Name, Uid};

/// Labels, annotations and finalizers under this prefix are the host's.
pub const PREFIX: &str = "offshoot.dev/";
pub const PLUGIN_LABEL: &str = "offshoot.dev/plugin";
/// The only label that the watches of children filter on.
pub const INSTANCE_LABEL: &str = "offshoot.dev/instance";
/// `<Kind>.<group>/<namespace>/<name>`; the namespace of a cluster-scoped parent is empty.
pub const PARENT: &str = "offshoot.dev/parent";
/// `v1/<plugin>/<parent UID>/<digest>`.
pub const MARK: &str = "offshoot.dev/mark";
/// The digest of the body that was last applied.
pub const HASH: &str = "offshoot.dev/hash";
/// `retain` or `finalizer`; absent on a child that goes by its owner reference.
pub const CLEANUP: &str = "offshoot.dev/cleanup";
pub const PAUSED: &str = "offshoot.dev/paused";
pub const MANAGER_PREFIX: &str = "offshoot/";
/// Its entry in a parent's `managedFields` shows whether the parent was deleted with its children orphaned.
pub const ORPHAN_MANAGER: &str = "offshoot.dev/orphan-tripwire";

/// Keep Argo CD from pruning a child that has no owner reference.
pub const ARGO_ANNOTATIONS: [(&str, &str); 2] = [
    ("argocd.argoproj.io/sync-options", "Prune=false,Delete=false"),
    ("argocd.argoproj.io/compare-options", "IgnoreExtraneous"),
];

pub fn field_manager(plugin: &str) -> String {
    format!("{MANAGER_PREFIX}{plugin}")
}

pub fn finalizer(plugin: &str) -> String {
    format!("{PREFIX}{plugin}")
}

/// The first 128 bits of a SHA-256, shown as 32 hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Digest([u8; 16]);

impl Digest {
    /// Each part is followed by a zero byte, so that parts of text cannot run together.
    pub fn of<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let mut hasher = Sha256::new();
        for part in parts {
            hasher.update(part);
            hasher.update([0]);
        }
        let full = hasher.finalize();
        Self(std::array::from_fn(|index| full[index]))
    }

    /// Equal for equal values, since maps serialize in the order of their keys.
    pub fn of_json(value: &serde_json::Value) -> Self {
        Self::of([serde_json::to_vec(value).unwrap_or_default().as_slice()])
    }

    pub fn parse(hex: &str) -> Option<Self> {
        u128::from_str_radix(hex, 16).ok().map(|number| Self(number.to_be_bytes()))
    }
}

impl serde::Serialize for Digest {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> serde::Deserialize<'de> for Digest {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&String::deserialize(deserializer)?).ok_or_else(|| serde::de::Error::custom("not a digest"))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

/// What removes a child when its parent goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cleanup {
    /// The garbage collector.
    OwnerReference,
    /// The host, while its finalizer holds the parent.
    Finalizer,
    /// Nothing.
    Retain,
}

impl Cleanup {
    pub fn annotation(self) -> Option<&'static str> {
        match self {
            Self::OwnerReference => None,
            Self::Finalizer => Some("finalizer"),
            Self::Retain => Some("retain"),
        }
    }

    pub(super) fn from_annotation(annotation: Option<&str>) -> Self {
        match annotation {
            None => Self::OwnerReference,
            Some("finalizer") => Self::Finalizer,
            // What cannot be understood is never deleted.
            Some(_) => Self::Retain,
        }
    }
}

/// A plugin and one of its parents.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Owner {
    pub plugin: Text,
    /// As [`Kind`] displays it.
    pub parent_kind: Text,
    pub parent: Name,
    pub parent_uid: Uid,
}

impl Owner {
    pub fn new(plugin: &Text, parent_kind: &Kind, parent: &super::Object) -> Self {
        Self {
            plugin: plugin.clone(),
            parent_kind: parent_kind.to_string().into(),
            parent: parent.name().clone(),
            parent_uid: parent.uid().clone(),
        }
    }

    /// Whether both name the same plugin and parent, be it a later parent of that name.
    pub fn same_names(&self, other: &Self) -> bool {
        self.plugin == other.plugin && self.parent_kind == other.parent_kind && self.parent == other.parent
    }

    pub fn parent_annotation(&self) -> String {
        format!("{}/{}/{}", self.parent_kind, self.parent.namespace, self.parent.name)
    }

    pub fn mark_annotation(&self, kind: &Kind, child: &Name) -> String {
        format!("v1/{}/{}/{}", self.plugin, self.parent_uid, self.binding(kind, child))
    }

    fn binding(&self, kind: &Kind, child: &Name) -> Digest {
        let Self { plugin, parent_kind, parent, parent_uid } = self;
        let owner = [plugin, parent_kind, &parent.namespace, &parent.name, &parent_uid.0];
        let child = [&kind.group, &kind.name, &child.namespace, &child.name];
        Digest::of(owner.into_iter().chain(child).map(|part| part.as_bytes()))
    }

    /// The owner that two annotations name, if they were made for this very object.
    pub(super) fn proven(mark: &str, parent: &str, kind: &Kind, child: &Name) -> Option<Self> {
        let (plugin, rest) = mark.strip_prefix("v1/")?.split_once('/')?;
        let (uid, digest) = rest.rsplit_once('/')?;
        let (parent_kind, rest) = parent.split_once('/')?;
        let (namespace, name) = rest.split_once('/')?;
        let owner = Self {
            plugin: shared(plugin),
            parent_kind: shared(parent_kind),
            parent: Name::new(namespace, name),
            parent_uid: Uid(shared(uid)),
        };
        (Digest::parse(digest)? == owner.binding(kind, child)).then_some(owner)
    }
}

/// What the marks on a child prove.
#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    pub owner: Owner,
    /// None between an adoption and the first apply.
    pub hash: Option<Digest>,
    pub cleanup: Cleanup,
    /// If the child has an owner reference to that parent, the version of its kind that this names.
    pub reference: Option<Text>,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn owner() -> Owner {
        Owner {
            plugin: "webapp".into(),
            parent_kind: "WebApp.examples.offshoot.dev".into(),
            parent: Name::new("shop", "web"),
            parent_uid: Uid("1234".into()),
        }
    }

    #[test]
    fn a_mark_proves_nothing_on_another_object() {
        let (kind, name) = (Kind::namespaced("apps/v1", "Deployment", "deployments"), Name::new("shop", "web"));
        let (mark, parent) = (owner().mark_annotation(&kind, &name), owner().parent_annotation());
        assert_eq!(Owner::proven(&mark, &parent, &kind, &name), Some(owner()));
        let other_version = Kind::namespaced("apps/v2", "Deployment", "deployments");
        assert_eq!(Owner::proven(&mark, &parent, &other_version, &name), Some(owner()));

        let replica_set = Kind::namespaced("apps/v1", "ReplicaSet", "replicasets");
        assert_eq!(Owner::proven(&mark, &parent, &replica_set, &name), None);
        assert_eq!(Owner::proven(&mark, &parent, &kind, &Name::new("shop", "copy")), None);
        assert_eq!(Owner::proven(&mark, &parent, &kind, &Name::new("other", "web")), None);
        assert_eq!(Owner::proven(&mark.replace("1234", "5678"), &parent, &kind, &name), None);
    }
}
