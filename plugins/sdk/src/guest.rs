//! The only code that calls the host: it carries a [`Plugin`] across the WIT contract.

use std::marker::PhantomData;

use serde_json::Value;

use crate::cluster::Source;
use crate::{Cluster, Desired, Error, Manifest, Plugin, Result, kind, parse};

pub mod wit {
    wit_bindgen::generate!({
        path: "wit",
        world: "plugin",
        pub_export_macro: true,
        export_macro_name: "export_guest",
    });
}

pub use wit::offshoot::plugin::host;

/// The world's exports for a plugin.
pub struct Exports<P>(PhantomData<P>);

impl<P: Plugin> wit::Guest for Exports<P> {
    fn describe(config: String) -> Result<host::Manifest, String> {
        report_to_host();
        let manifest = parse::plugin::<P>(&config).and_then(|plugin| plugin.describe());
        Ok(send_manifest(&manifest.map_err(|error| error.to_string())?, &kind::describe::<P::Parent>()))
    }

    fn reconcile(parent: String, cluster: &host::Cluster) -> Result<host::Desired, host::Failure> {
        serve::<P>(&parent, cluster, false)
    }

    fn finalize(parent: String, cluster: &host::Cluster) -> Result<host::Desired, host::Failure> {
        serve::<P>(&parent, cluster, true)
    }
}

fn serve<P: Plugin>(parent: &str, cluster: &host::Cluster, finalizing: bool) -> Result<host::Desired, host::Failure> {
    report_to_host();
    let config = if size_of::<P>() == 0 { "{}".into() } else { cluster.config() };
    match parse::plugin::<P>(&config).and_then(|plugin| call(&plugin, parent, cluster, finalizing)) {
        Ok(desired) => {
            let answer = send_desired(&desired);
            // The instance ends with the call, so freeing a tree of JSON would be wasted time.
            std::mem::forget(desired);
            Ok(answer)
        }
        Err(Error::Retry(message)) => Err(host::Failure::Retry(message)),
        Err(Error::Invalid(message)) => Err(host::Failure::Invalid(message)),
    }
}

/// One call of a plugin, the same under the host and in a test.
pub(crate) fn call<P: Plugin>(plugin: &P, parent: &str, source: &dyn Source, finalizing: bool) -> Result<Desired> {
    let parent = parse::parent::<P::Parent>(parent)?;
    let cluster = Cluster::new(source, kube::Resource::meta(&parent).namespace.as_deref());
    let desired = if finalizing { plugin.finalize(&parent, &cluster) } else { plugin.reconcile(&parent, &cluster) };
    desired?.resolve(&cluster, finalizing)
}

fn report_to_host() {
    std::panic::set_hook(Box::new(|panic| {
        let message = panic.payload_as_str().unwrap_or("no message");
        match panic.location() {
            Some(location) => host::panicking(&format!("{location}: {message}")),
            None => host::panicking(message),
        }
    }));
    if log::set_logger(&HostLog).is_ok() {
        log::set_max_level(log::LevelFilter::Debug);
    }
}

struct HostLog;

impl log::Log for HostLog {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }

    fn log(&self, record: &log::Record) {
        let level = match record.level() {
            log::Level::Error => host::Level::Error,
            log::Level::Warn => host::Level::Warn,
            log::Level::Info => host::Level::Info,
            log::Level::Debug | log::Level::Trace => host::Level::Debug,
        };
        host::log(level, &record.args().to_string());
    }

    fn flush(&self) {}
}

impl Source for host::Cluster {
    fn get(&self, object: &host::Reference) -> Option<String> {
        self.get(object)
    }

    fn list(&self, group: &str, kind: &str, namespace: Option<&str>, labels: &str) -> Vec<String> {
        self.list(group, kind, namespace, labels)
    }

    fn child(&self, child: &host::Reference) -> Option<String> {
        self.child(child)
    }

    fn child_status(&self, child: &host::Reference) -> Option<String> {
        self.child_status(child)
    }

    fn children(&self, group: &str, kind: &str) -> Vec<String> {
        self.children(group, kind)
    }

    fn is_current(&self, body: &Value) -> bool {
        self.is_current(&text(body))
    }

    fn delivery_error(&self, endpoint: &str, path: &str) -> Option<String> {
        self.delivery_error(endpoint, path)
    }

    fn now(&self) -> u64 {
        host::now()
    }

    fn random(&self, length: u32) -> Vec<u8> {
        host::random(length)
    }
}

/// Quicker than `to_string`, which goes through a formatter.
fn text(value: &Value) -> String {
    serde_json::to_string(value).expect("a JSON value serializes")
}

fn send_manifest(manifest: &Manifest, parent: &host::Kind) -> host::Manifest {
    let sent = host::Manifest::new(&manifest.name, &manifest.version, parent);
    sent.select_parents(&manifest.parents.labels, &manifest.parents.fields);
    manifest.owns.iter().for_each(|kind| sent.owns(kind));
    manifest.reads.iter().for_each(|(kind, only)| sent.reads(kind, &only.labels, &only.fields));
    manifest.crd.iter().for_each(|crd| sent.defines(&text(crd)));
    manifest.endpoints.iter().for_each(|name| sent.uses_endpoint(name));
    if manifest.finalizes {
        sent.finalizes();
    }
    sent
}

fn send_desired(desired: &Desired) -> host::Desired {
    let sent = host::Desired::new();
    for child in &desired.children {
        let handle = host::Child::new(&text(&child.body));
        if child.update != host::Update::InPlace {
            handle.update(child.update);
        }
        match child.retain {
            Some(true) => handle.retain(),
            Some(false) => handle.delete(),
            None => {}
        }
        if child.adopt {
            handle.adopt();
        }
        sent.add(handle);
    }
    for document in &desired.documents {
        let handle = host::Document::new(&document.endpoint, &document.path, &text(&document.body), &document.mark_at);
        if document.adopt {
            handle.adopt();
        }
        sent.add_document(handle);
    }
    for condition in &desired.conditions {
        let status = match condition.status {
            Some(true) => host::Truth::Yes,
            Some(false) => host::Truth::No,
            None => host::Truth::Unknown,
        };
        sent.condition(&condition.name, status, &condition.reason, &condition.message);
    }
    for event in &desired.events {
        let severity = if event.warning { host::Severity::Warning } else { host::Severity::Normal };
        sent.event(severity, &event.reason, &event.message);
    }
    desired.kept.iter().for_each(|(child, reason)| sent.keep(child, reason));
    desired.hold.iter().for_each(|reason| sent.hold(reason));
    desired.status.iter().filter(|status| !status.is_null()).for_each(|status| sent.status(&text(status)));
    desired.parent_fields.iter().for_each(|fields| sent.set_on_parent(&text(fields)));
    desired.requeue_after.iter().for_each(|delay| sent.requeue_after(delay.as_millis().try_into().unwrap_or(u64::MAX)));
    desired.removed.iter().for_each(|child| sent.remove(child));
    desired.pending.iter().for_each(|reason| sent.pending(reason));
    sent
}
