//! An object as the cache holds it: its JSON text, and the few fields that every pass needs.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use serde_json::value::RawValue;

use super::body::Body;
use super::mark::{Claim, Cleanup, Digest, Owner};
use super::text::{Text, shared};
use super::{Kind, ManagedEntry, Metadata, Name, Operation, ResourceVersion, Uid, managed};

/// Label keys and values, sorted by key.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Labels(Box<[(Text, Text)]>);

impl Labels {
    pub fn get(&self, key: &str) -> Option<&Text> {
        self.0.iter().find(|(name, _)| &**name == key).map(|(_, value)| value)
    }

    pub fn iter(&self) -> impl Iterator<Item = &(Text, Text)> {
        self.0.iter()
    }
}

pub struct Object {
    name: Name,
    uid: Uid,
    version: ResourceVersion,
    generation: i64,
    terminating: bool,
    paused: bool,
    finalized: bool,
    labels: Labels,
    claim: Option<Box<Claim>>,
    managed: Box<[ManagedEntry]>,
    body: Body,
}

/// A string that is borrowed from its JSON unless it has escapes.
#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
pub struct Str<'a>(#[serde(borrow)] pub Cow<'a, str>);

#[derive(Deserialize)]
struct Envelope<'a> {
    kind: Option<IgnoredAny>,
    #[serde(borrow)]
    metadata: Header<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Header<'a> {
    #[serde(borrow)]
    name: Cow<'a, str>,
    #[serde(borrow)]
    namespace: Cow<'a, str>,
    #[serde(borrow)]
    uid: Cow<'a, str>,
    resource_version: ResourceVersion,
    generation: i64,
    deletion_timestamp: Option<IgnoredAny>,
    finalizers: Option<IgnoredAny>,
    #[serde(borrow)]
    labels: Option<BTreeMap<Str<'a>, Str<'a>>>,
    #[serde(borrow)]
    annotations: Option<Marks<'a>>,
    #[serde(borrow)]
    owner_references: Option<Vec<Reference<'a>>>,
    #[serde(borrow)]
    managed_fields: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
struct Marks<'a> {
    #[serde(rename = "offshoot.dev/mark", borrow)]
    mark: Option<Str<'a>>,
    #[serde(rename = "offshoot.dev/parent", borrow)]
    parent: Option<Str<'a>>,
    #[serde(rename = "offshoot.dev/hash", borrow)]
    hash: Option<Str<'a>>,
    #[serde(rename = "offshoot.dev/cleanup", borrow)]
    cleanup: Option<Str<'a>>,
    #[serde(rename = "offshoot.dev/paused", borrow)]
    paused: Option<Str<'a>>,
}

#[derive(Deserialize)]
struct Reference<'a> {
    #[serde(default, borrow)]
    uid: Cow<'a, str>,
    #[serde(default, borrow, rename = "apiVersion")]
    api_version: Cow<'a, str>,
}

impl Reference<'_> {
    fn version(&self) -> &str {
        self.api_version.rsplit('/').next().unwrap_or_default()
    }
}

impl Object {
    /// Reads an object of this kind. Only its metadata must be well typed.
    pub fn parse(kind: &Kind, json: &str) -> serde_json::Result<Self> {
        let Envelope { kind: stated_kind, metadata: header } = serde_json::from_str(json)?;
        let name = Name::new(&header.namespace, &header.name);
        let marks = header.annotations.unwrap_or_default();
        let owners = header.owner_references.unwrap_or_default();
        let claim = marks.mark.zip(marks.parent).and_then(|(mark, parent)| {
            let owner = Owner::proven(&mark.0, &parent.0, kind, &name)?;
            Some(Box::new(Claim {
                hash: marks.hash.and_then(|hash| Digest::parse(&hash.0)),
                cleanup: Cleanup::from_annotation(marks.cleanup.as_ref().map(|cleanup| &*cleanup.0)),
                reference: owners.iter().find(|it| *it.uid == *owner.parent_uid.0).map(|it| shared(it.version())),
                owner,
            }))
        });
        let labels = header.labels.unwrap_or_default();
        let labels = Labels(labels.iter().map(|(key, value)| (shared(&key.0), shared(&value.0))).collect());
        let (managed, (before, after)) = match header.managed_fields.map(RawValue::get) {
            Some(fields) => (managed::compact(fields, owners.first().map(|owner| &*owner.uid))?, around(json, fields)),
            None => (Box::default(), (json, "")),
        };
        // The items of a list of a built-in kind do not say what they are.
        let json = match before.trim_start().strip_prefix('{').filter(|_| stated_kind.is_none()) {
            Some(rest) => {
                [r#"{"apiVersion":""#, &kind.api_version(), r#"","kind":""#, &kind.name, "\",", rest, after].concat()
            }
            None => [before, after].concat(),
        };
        Ok(Self {
            name,
            uid: Uid(shared(&header.uid)),
            version: header.resource_version,
            generation: header.generation,
            terminating: header.deletion_timestamp.is_some(),
            paused: marks.paused.is_some_and(|paused| paused.0 == "true")
                || labels.get(super::mark::PAUSED).is_some_and(|paused| &**paused == "true"),
            finalized: header.finalizers.is_some(),
            labels,
            claim,
            managed,
            body: Body::Plain(json.into()),
        })
    }

    pub fn from_value(kind: &Kind, value: &Value) -> serde_json::Result<Self> {
        Self::parse(kind, &value.to_string())
    }

    pub fn name(&self) -> &Name {
        &self.name
    }

    pub fn uid(&self) -> &Uid {
        &self.uid
    }

    pub fn version(&self) -> &ResourceVersion {
        &self.version
    }

    /// Zero for kinds that count no generations.
    pub fn generation(&self) -> i64 {
        self.generation
    }

    pub fn is_terminating(&self) -> bool {
        self.terminating
    }

    pub fn is_paused(&self) -> bool {
        self.paused
    }

    pub fn labels(&self) -> &Labels {
        &self.labels
    }

    /// Whose child this is, if its marks prove it.
    pub fn claim(&self) -> Option<&Claim> {
        self.claim.as_deref()
    }

    pub fn managed(&self) -> &[ManagedEntry] {
        &self.managed
    }

    /// The entry of this manager's server-side applies to the main resource.
    pub fn applied_by(&self, manager: &str) -> Option<&ManagedEntry> {
        self.managed.iter().find(|entry| entry.is(manager, Operation::Apply, ""))
    }

    /// The whole object but for `managedFields`.
    pub fn json(&self) -> Cow<'_, str> {
        self.body.text()
    }

    /// The length of [`Self::json`].
    pub fn size(&self) -> usize {
        self.body.length()
    }

    /// The bytes that the body takes in memory.
    pub fn footprint(&self) -> usize {
        self.body.footprint()
    }

    /// The same object in less memory, for keeping.
    pub fn packed(self, kind: &Kind) -> Self {
        Self { body: self.body.packed(&kind.name), ..self }
    }

    pub fn has_finalizer(&self, name: &str) -> bool {
        self.finalized && self.metadata().has_finalizer(name)
    }

    /// The body as a tree; null if it is nested deeper than the parser's limit.
    pub fn value(&self) -> Value {
        serde_json::from_str(&self.json()).unwrap_or_default()
    }

    pub fn metadata(&self) -> Metadata {
        #[derive(Deserialize)]
        struct Part {
            metadata: Metadata,
        }
        serde_json::from_str(&self.json()).map(|part: Part| part.metadata).unwrap_or_default()
    }

    pub fn status(&self) -> Value {
        self.status_as().unwrap_or_default()
    }

    pub fn status_json(&self) -> Option<String> {
        self.status_as::<Box<RawValue>>().map(|status| Box::<str>::from(status).into())
    }

    fn status_as<T: DeserializeOwned>(&self) -> Option<T> {
        #[derive(Deserialize)]
        struct Part<T> {
            status: Option<T>,
        }
        serde_json::from_str::<Part<T>>(&self.json()).ok()?.status
    }
}

/// Shows no body, which may be a Secret's.
impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({} at {})", self.name, self.uid, self.version.0)
    }
}

/// The text before and after the member `managedFields`, given its value as a slice of `json`.
fn around<'a>(json: &'a str, value: &str) -> (&'a str, &'a str) {
    let start = value.as_ptr().addr() - json.as_ptr().addr();
    let (before, after) = (&json[..start], &json[start + value.len()..]);
    let key = before.trim_end().strip_suffix(':').and_then(|rest| rest.trim_end().strip_suffix("\"managedFields\""));
    let Some(before) = key.map(str::trim_end) else { return (json, "") };
    match before.strip_suffix(',') {
        Some(before) => (before, after),
        None => (before, after.trim_start().strip_prefix(',').unwrap_or(after)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn managed_fields_leave_the_body_wherever_they_stand() {
        let kind = Kind::namespaced("v1", "ConfigMap", "configmaps");
        let managed = r#""managedFields" : [{"manager":"m","operation":"Apply","fieldsV1":{"f:data":{}}}]"#;
        for metadata in [format!(r#"{managed} , "name":"a""#), format!(r#""name":"a", {managed}"#)] {
            let object = Object::parse(&kind, &format!(r#"{{"metadata":{{{metadata}}},"data":{{"k":"v"}}}}"#)).unwrap();
            let expected =
                json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"k": "v"}});
            assert_eq!(object.value(), expected);
            assert_eq!(*object.managed()[0].fields(), json!({"f:data": {}}));
        }
    }
}
