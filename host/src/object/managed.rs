//! The compact form of `managedFields` that cached objects keep: who set which fields.
//!
//! It is lossy, so it is never written back. Times and owner UIDs are left out, which lets all the
//! children of one shape share their field sets.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::mark::MANAGER_PREFIX;
use super::text::{Text, shared};

const MOST_KEPT: usize = 32;
const LONGEST_KEPT: usize = 4096;

/// The sets that were last parsed. The next parent's children most likely have the same ones.
static RECENT_TREES: Mutex<VecDeque<(Text, Arc<Value>)>> = Mutex::new(VecDeque::new());

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum Operation {
    Apply,
    #[serde(other)]
    Update,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ManagedEntry {
    pub manager: Text,
    pub operation: Operation,
    /// Empty for the main resource. Of `status` entries, only the host's own are kept.
    pub subresource: Text,
    /// The `fieldsV1` tree as JSON.
    pub fields_json: Text,
}

impl ManagedEntry {
    pub fn fields(&self) -> Arc<Value> {
        // An entry holds its text, so no other set can have that address.
        let is_this = |(text, _): &&(Text, Arc<Value>)| Arc::ptr_eq(text, &self.fields_json);
        if let Some((_, tree)) = RECENT_TREES.lock().iter().find(is_this) {
            return tree.clone();
        }
        let tree: Arc<Value> = Arc::new(serde_json::from_str(&self.fields_json).unwrap_or_default());
        if self.fields_json.len() <= LONGEST_KEPT {
            let mut recent = RECENT_TREES.lock();
            recent.truncate(MOST_KEPT - 1);
            recent.push_front((self.fields_json.clone(), tree.clone()));
        }
        tree
    }

    pub fn is(&self, manager: &str, operation: Operation, subresource: &str) -> bool {
        &*self.manager == manager && self.operation == operation && &*self.subresource == subresource
    }
}

#[derive(Deserialize)]
struct Entry<'a> {
    #[serde(default, borrow)]
    manager: Cow<'a, str>,
    operation: Operation,
    #[serde(default, borrow)]
    subresource: Cow<'a, str>,
    #[serde(rename = "fieldsV1", borrow)]
    fields: Option<&'a RawValue>,
}

pub(super) fn compact(json: &str, owner: Option<&str>) -> serde_json::Result<Box<[ManagedEntry]>> {
    let entries: Vec<Entry<'_>> = serde_json::from_str(json)?;
    let needed = |entry: &Entry<'_>| entry.subresource != "status" || entry.manager.starts_with(MANAGER_PREFIX);
    let compacted = entries.into_iter().filter(needed).map(|entry| {
        let fields = entry.fields.map_or("{}", RawValue::get);
        let fields_json = match owner {
            Some(uid) => shared(&fields.replacen(&format!(r#""k:{{\"uid\":\"{uid}\"}}""#), r#""k:{}""#, 1)),
            None => shared(fields),
        };
        ManagedEntry {
            manager: shared(&entry.manager),
            operation: entry.operation,
            subresource: shared(&entry.subresource),
            fields_json,
        }
    });
    Ok(compacted.collect())
}
