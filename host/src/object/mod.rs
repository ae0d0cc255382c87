//! The vocabulary that all other modules share: identity, marks, raw objects and plugin answers.

mod body;
mod desired;
mod failure;
mod identity;
mod managed;
mod manifest;
pub mod mark;
mod metadata;
mod path;
mod raw;
mod redact;
mod selector;
mod text;

pub use desired::{Child, Condition, Desired, Document, Event, Kept, Reference, Severity, Truth, Update};
pub use failure::{Failure, Reason};
pub use identity::{GroupKind, Key, Kind, Name, ResourceVersion, Uid};
pub use managed::{ManagedEntry, Operation};
pub use manifest::{Manifest, Selection};
pub use metadata::{Metadata, OwnerReference, timestamp};
pub use path::DocumentPath;
pub use raw::{Labels, Object, Str};
pub use redact::Redactor;
pub use selector::{FieldSelector, LabelSelector, SelectorError};
pub use text::{Text, escape_controls, is_dns_label, printable, truncated};
