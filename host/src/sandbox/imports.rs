//! The host's side of `cluster`, `child`, `document` and `desired`. An error here ends the call.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use tracing::Level;
use wasmtime::Result;
use wasmtime::component::Resource;

use super::Reader;
use super::bindings::wit::{self, Cluster};
use super::state::State;
use crate::object::{Child, Condition, Desired, Document, Event, Failure, GroupKind, Kept, Object, Reason, Reference};

pub const MOST_RANDOM_BYTES: u32 = 65_536;
const MOST_EVENTS: usize = 100;
const LONGEST_SELECTOR: usize = 64 << 10;
const SOONEST_REQUEUE: Duration = Duration::from_millis(100);
/// Far enough to mean never, and near enough for any timer.
const LATEST_REQUEUE: Duration = Duration::from_secs(365 * 24 * 3600);

impl State {
    fn reader(&self) -> Result<&dyn Reader, Failure> {
        self.reader.as_deref().ok_or_else(|| Failure::new(Reason::Refused, "`describe` cannot read the cluster"))
    }

    fn texts(&self, objects: Vec<Arc<Object>>) -> Result<Vec<String>> {
        // Compiled code looks at the clock only in loops and calls of its own.
        self.budget.check_time()?;
        self.budget.check_fits(objects.iter().map(|object| object.size()).sum())?;
        Ok(objects.into_iter().map(text).collect())
    }

    fn kept_reference(&mut self, child: wit::Reference, reason: &str) -> Result<Reference, Failure> {
        let namespace = child.namespace.as_deref().unwrap_or_default();
        self.budget.spend(&[&child.group, &child.kind, namespace, &child.name, reason])?;
        Ok(child.into())
    }

    /// Changes an answer, and holds it to the limit on children.
    fn answer(&mut self, handle: &Resource<Desired>, change: impl FnOnce(&mut Desired)) -> Result<()> {
        let desired = self.table.get_mut(handle)?;
        change(desired);
        let named = desired.children.len() + desired.documents.len() + desired.kept.len();
        Ok(self.budget.check_children(named.max(desired.removed.len()))?)
    }

    pub fn discard<T: 'static>(&mut self, handle: Resource<T>) -> Result<()> {
        self.table.delete(handle)?;
        Ok(())
    }
}

fn text(object: Arc<Object>) -> String {
    object.json().into_owned()
}

pub fn selector<S: std::str::FromStr<Err: std::fmt::Display>>(text: &str) -> Result<S, Failure> {
    let invalid = |cause| Failure::new(Reason::InvalidOutput, format!("the plugin gave a bad selector: {cause}"));
    if text.len() > LONGEST_SELECTOR {
        return Err(invalid(format!("it is longer than {LONGEST_SELECTOR} bytes")));
    }
    text.parse().map_err(|error: S::Err| invalid(error.to_string()))
}

impl wit::Host for State {
    fn now(&mut self) -> Result<u64> {
        Ok(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64)
    }

    fn random(&mut self, length: u32) -> Result<Vec<u8>> {
        if length > MOST_RANDOM_BYTES {
            let message = format!("the plugin asked for more than {MOST_RANDOM_BYTES} random bytes at once");
            return Err(Failure::new(Reason::LimitExceeded, message).into());
        }
        let mut bytes = vec![0; length as usize];
        getrandom::fill(&mut bytes).map_err(wasmtime::Error::msg)?;
        Ok(bytes)
    }

    fn log(&mut self, level: wit::Level, message: String) -> Result<()> {
        self.log.lock().push(level.into(), message);
        Ok(())
    }

    fn panicking(&mut self, message: String) -> Result<()> {
        self.panic = Some(super::log::bounded(message));
        Ok(())
    }
}

impl wit::HostCluster for State {
    fn get(&mut self, _: Resource<Cluster>, object: wit::Reference) -> Result<Option<String>> {
        self.budget.subscribe(&[&object.group, &object.kind, &object.name], object.namespace.as_deref())?;
        Ok(self.reader()?.get(&object.into())?.map(text))
    }

    fn list(
        &mut self,
        _: Resource<Cluster>,
        group: String,
        kind: String,
        namespace: Option<String>,
        labels: String,
    ) -> Result<Vec<String>> {
        self.budget.subscribe(&[&group, &kind, &labels], namespace.as_deref())?;
        self.texts(self.reader()?.list(&GroupKind::new(&group, &kind), namespace.as_deref(), &selector(&labels)?)?)
    }

    fn child(&mut self, _: Resource<Cluster>, child: wit::Reference) -> Result<Option<String>> {
        self.budget.subscribe(&[&child.group, &child.kind, &child.name], child.namespace.as_deref())?;
        Ok(self.reader()?.child(&child.into())?.map(text))
    }

    fn child_status(&mut self, _: Resource<Cluster>, child: wit::Reference) -> Result<Option<String>> {
        self.budget.subscribe(&[&child.group, &child.kind, &child.name], child.namespace.as_deref())?;
        Ok(self.reader()?.child_status(&child.into())?)
    }

    fn children(&mut self, _: Resource<Cluster>, group: String, kind: String) -> Result<Vec<String>> {
        self.budget.subscribe(&[&group, &kind], None)?;
        self.texts(self.reader()?.children(&GroupKind::new(&group, &kind))?)
    }

    fn is_current(&mut self, _: Resource<Cluster>, body: String) -> Result<bool> {
        Ok(self.reader()?.is_current(self.budget.borrow_json("a child", &body)?)?)
    }

    fn config(&mut self, _: Resource<Cluster>) -> Result<String> {
        Ok(self.reader()?.config())
    }

    fn delivery_error(&mut self, _: Resource<Cluster>, endpoint: String, path: String) -> Result<Option<String>> {
        self.budget.subscribe(&[&endpoint, &path], None)?;
        Ok(self.reader()?.delivery_error(&endpoint, &path)?)
    }

    fn drop(&mut self, _: Resource<Cluster>) -> Result<()> {
        Ok(())
    }
}

impl wit::HostChild for State {
    fn new(&mut self, body: String) -> Result<Resource<Child>> {
        let body = self.budget.keep_json("a child", &body)?;
        Ok(self.table.push(Child { body, ..Child::default() })?)
    }

    fn update(&mut self, child: Resource<Child>, mode: wit::Update) -> Result<()> {
        self.table.get_mut(&child)?.update = mode.into();
        Ok(())
    }

    fn retain(&mut self, child: Resource<Child>) -> Result<()> {
        self.table.get_mut(&child)?.retain = Some(true);
        Ok(())
    }

    fn delete(&mut self, child: Resource<Child>) -> Result<()> {
        self.table.get_mut(&child)?.retain = Some(false);
        Ok(())
    }

    fn adopt(&mut self, child: Resource<Child>) -> Result<()> {
        self.table.get_mut(&child)?.adopt = true;
        Ok(())
    }

    fn drop(&mut self, child: Resource<Child>) -> Result<()> {
        self.discard(child)
    }
}

impl wit::HostDocument for State {
    fn new(&mut self, endpoint: String, path: String, body: String, mark_at: String) -> Result<Resource<Document>> {
        self.budget.spend(&[&endpoint, &path, &mark_at])?;
        let body = self.budget.keep_json("a document", &body)?;
        Ok(self.table.push(Document { endpoint, path, body, mark_at, adopt: false })?)
    }

    fn adopt(&mut self, document: Resource<Document>) -> Result<()> {
        self.table.get_mut(&document)?.adopt = true;
        Ok(())
    }

    fn drop(&mut self, document: Resource<Document>) -> Result<()> {
        self.discard(document)
    }
}

impl wit::HostDesired for State {
    fn new(&mut self) -> Result<Resource<Desired>> {
        Ok(self.table.push(Desired::default())?)
    }

    fn add(&mut self, to: Resource<Desired>, child: Resource<Child>) -> Result<()> {
        let child = self.table.delete(child)?;
        self.answer(&to, |desired| desired.children.push(child))
    }

    fn add_document(&mut self, to: Resource<Desired>, document: Resource<Document>) -> Result<()> {
        let document = self.table.delete(document)?;
        self.answer(&to, |desired| desired.documents.push(document))
    }

    fn keep(&mut self, to: Resource<Desired>, child: wit::Reference, reason: String) -> Result<()> {
        let child = self.kept_reference(child, &reason)?;
        self.answer(&to, |desired| desired.kept.push(Kept { child, reason }))
    }

    fn hold(&mut self, to: Resource<Desired>, reason: String) -> Result<()> {
        self.budget.spend(&[&reason])?;
        self.answer(&to, |desired| desired.hold = Some(reason))
    }

    fn status(&mut self, to: Resource<Desired>, status: String) -> Result<()> {
        let status = self.budget.keep_json("the status", &status)?;
        self.answer(&to, |desired| desired.status = Some(status))
    }

    fn condition(
        &mut self,
        to: Resource<Desired>,
        name: String,
        status: wit::Truth,
        reason: String,
        message: String,
    ) -> Result<()> {
        self.budget.spend(&[&name, &reason, &message])?;
        let conditions = &mut self.table.get_mut(&to)?.conditions;
        conditions.retain(|earlier| earlier.name != name);
        Condition::check_count(conditions.len() + 1)?;
        conditions.push(Condition { name, status: status.into(), reason, message });
        Ok(())
    }

    fn set_on_parent(&mut self, to: Resource<Desired>, fields: String) -> Result<()> {
        let fields = self.budget.keep_json("what to set on the parent", &fields)?;
        self.answer(&to, |desired| desired.parent_fields = Some(fields))
    }

    fn event(&mut self, to: Resource<Desired>, severity: wit::Severity, reason: String, message: String) -> Result<()> {
        self.budget.spend(&[&reason, &message])?;
        let events = &mut self.table.get_mut(&to)?.events;
        if events.len() < MOST_EVENTS {
            events.push(Event { severity: severity.into(), reason, message });
        } else {
            self.log.lock().push(Level::WARN, format!("dropped an event beyond the limit of {MOST_EVENTS}: {reason}"));
        }
        Ok(())
    }

    fn requeue_after(&mut self, to: Resource<Desired>, milliseconds: u64) -> Result<()> {
        let delay = Duration::from_millis(milliseconds).clamp(SOONEST_REQUEUE, LATEST_REQUEUE);
        self.answer(&to, |desired| desired.requeue_after = Some(desired.requeue_after.map_or(delay, |d| d.min(delay))))
    }

    fn remove(&mut self, to: Resource<Desired>, child: wit::Reference) -> Result<()> {
        let child = self.kept_reference(child, "")?;
        self.answer(&to, |desired| desired.removed.push(child))
    }

    fn pending(&mut self, to: Resource<Desired>, reason: String) -> Result<()> {
        self.budget.spend(&[&reason])?;
        self.answer(&to, |desired| desired.pending = Some(reason))
    }

    fn drop(&mut self, desired: Resource<Desired>) -> Result<()> {
        self.discard(desired)
    }
}
