//! The sandboxed call of the plugin, with none of the engine around it.

use std::sync::Arc;

use offshoot::controller::Release;
use offshoot::object::{Desired, Failure, GroupKind, LabelSelector, Object, Reference};
use offshoot::sandbox::{Entry, Reader};
use serde_json::Value;

pub fn call(release: &Release, app: &Object) -> Result<Desired, Failure> {
    release.program.call(Entry::Reconcile, app, Arc::new(Nothing), &release.settings.limits).result
}

/// An empty cluster.
struct Nothing;

impl Reader for Nothing {
    fn get(&self, _: &Reference) -> Result<Option<Arc<Object>>, Failure> {
        Ok(None)
    }

    fn list(&self, _: &GroupKind, _: Option<&str>, _: &LabelSelector) -> Result<Vec<Arc<Object>>, Failure> {
        Ok(Vec::new())
    }

    fn child(&self, _: &Reference) -> Result<Option<Arc<Object>>, Failure> {
        Ok(None)
    }

    fn child_status(&self, _: &Reference) -> Result<Option<String>, Failure> {
        Ok(None)
    }

    fn children(&self, _: &GroupKind) -> Result<Vec<Arc<Object>>, Failure> {
        Ok(Vec::new())
    }

    fn is_current(&self, _: Value) -> Result<bool, Failure> {
        Ok(false)
    }

    fn config(&self) -> String {
        "{}".into()
    }

    fn delivery_error(&self, _: &str, _: &str) -> Result<Option<String>, Failure> {
        Ok(None)
    }
}
