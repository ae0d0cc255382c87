//! Runs plugins. Every call gets a fresh instance, reads only through a [`Reader`], and ends within
//! its limits. Everything here blocks, so async code calls it on a blocking thread.

mod bindings;
mod budget;
mod compile;
mod compiler;
mod crd;
mod disk;
mod engine;
mod footprint;
mod imports;
mod log;
mod manifest;
mod program;
mod state;
mod ticker;
mod wasi;

use std::sync::Arc;

use serde_json::Value;

pub use compile::{LARGEST_PLUGIN, Sandbox};
pub use compiler::act_as_compiler;
pub use log::LogLine;
pub use program::{Call, Entry, Program};

use crate::object::{Failure, GroupKind, LabelSelector, Object, Reference};

/// What one call may see. An error ends the call with that failure.
pub trait Reader: Send + Sync {
    fn get(&self, object: &Reference) -> Result<Option<Arc<Object>>, Failure>;
    fn list(
        &self,
        kind: &GroupKind,
        namespace: Option<&str>,
        labels: &LabelSelector,
    ) -> Result<Vec<Arc<Object>>, Failure>;
    fn child(&self, child: &Reference) -> Result<Option<Arc<Object>>, Failure>;
    fn child_status(&self, child: &Reference) -> Result<Option<String>, Failure>;
    fn children(&self, kind: &GroupKind) -> Result<Vec<Arc<Object>>, Failure>;
    fn is_current(&self, body: Value) -> Result<bool, Failure>;
    fn config(&self) -> String;
    fn delivery_error(&self, endpoint: &str, path: &str) -> Result<Option<String>, Failure>;
}
