//! Typed reads of the host's cache. An object that does not fit its type is an error, never a miss.

use std::cell::RefCell;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::guest::host::{Reference, Update};
use crate::{IntoChild, Kind, Readiness, Result, Scope, Timestamp, kind, parse, readiness};

/// The `cluster` of the contract, with its clock and randomness: the host's, or a test's.
pub(crate) trait Source {
    fn get(&self, object: &Reference) -> Option<String>;
    fn list(&self, group: &str, kind: &str, namespace: Option<&str>, labels: &str) -> Vec<String>;
    fn child(&self, child: &Reference) -> Option<String>;
    fn child_status(&self, child: &Reference) -> Option<String>;
    fn children(&self, group: &str, kind: &str) -> Vec<String>;
    fn is_current(&self, body: &Value) -> bool;
    fn delivery_error(&self, endpoint: &str, path: &str) -> Option<String>;
    fn now(&self) -> u64;
    fn random(&self, length: u32) -> Vec<u8>;
}

/// The host's cache. No read reaches the API server, and lists are sorted by namespace and name.
///
/// Every read is a subscription, also one that finds nothing: the host calls the plugin for this
/// parent again when the answer would differ. A read of a kind that the [`Manifest`](crate::Manifest)
/// does not declare, or that oversteps a grant, ends the call.
pub struct Cluster<'a> {
    source: &'a dyn Source,
    namespace: Option<&'a str>,
    /// The passwords made in this call, under their Secret's name and key.
    pub(crate) generated: RefCell<Vec<([String; 2], String)>>,
}

impl<'a> Cluster<'a> {
    pub(crate) fn new(source: &'a dyn Source, namespace: Option<&'a str>) -> Self {
        Self { source, namespace, generated: RefCell::default() }
    }

    /// An object in the parent's namespace, or a cluster-scoped one.
    pub fn get<K: Kind + DeserializeOwned>(&self, name: &str) -> Result<Option<K>> {
        one(self.source.get(&kind::reference::<K>(None, name)))
    }

    /// An object in any namespace that the plugin is granted.
    pub fn get_in<K: Kind + DeserializeOwned>(&self, namespace: &str, name: &str) -> Result<Option<K>> {
        one(self.source.get(&kind::reference::<K>(Some(namespace), name)))
    }

    /// The objects that match a label selector, such as `app=web` or `""`, in the parent's
    /// namespace. If the parent or the kind is cluster-scoped, this is [`list_all`](Self::list_all).
    pub fn list<K: Kind + DeserializeOwned>(&self, labels: &str) -> Result<Vec<K>> {
        self.list_within(self.namespace, labels)
    }

    /// The matching objects of one namespace.
    pub fn list_in<K: Kind + DeserializeOwned>(&self, namespace: &str, labels: &str) -> Result<Vec<K>> {
        self.list_within(Some(namespace), labels)
    }

    /// The matching objects of every namespace that the plugin is granted.
    pub fn list_all<K: Kind + DeserializeOwned>(&self, labels: &str) -> Result<Vec<K>> {
        self.list_within(None, labels)
    }

    fn list_within<K: Kind + DeserializeOwned>(&self, namespace: Option<&str>, labels: &str) -> Result<Vec<K>> {
        let namespace = namespace.filter(|_| K::Scope::NAMESPACED);
        all(self.source.list(&K::group(&()), &K::kind(&()), namespace, labels))
    }

    /// One of this parent's children, with its status: in the parent's namespace, or cluster-scoped.
    pub fn child<K: Kind + DeserializeOwned>(&self, name: &str) -> Result<Option<K>> {
        one(self.source.child(&kind::reference::<K>(None, name)))
    }

    /// Like [`child`](Self::child), in another namespace.
    pub fn child_in<K: Kind + DeserializeOwned>(&self, namespace: &str, name: &str) -> Result<Option<K>> {
        one(self.source.child(&kind::reference::<K>(Some(namespace), name)))
    }

    /// Only the status of a child of kind `K`, as an `S` with just the fields that the plugin needs.
    ///
    /// Cheaper than [`child`](Self::child), after which every update of the child costs another call.
    pub fn child_status<K: Kind, S: DeserializeOwned>(&self, name: &str) -> Result<Option<S>> {
        let status = self.source.child_status(&kind::reference::<K>(None, name));
        status.map(|json| parse::status(&K::kind(&()), &json)).transpose()
    }

    /// This parent's children of one kind, with their status.
    pub fn children<K: Kind + DeserializeOwned>(&self) -> Result<Vec<K>> {
        all(self.source.children(&K::group(&()), &K::kind(&())))
    }

    /// Whether the child exists, is not being deleted, and this very body was last applied.
    pub fn is_current<Form>(&self, child: impl IntoChild<Form>) -> bool {
        self.source.is_current(&child.into_child().body)
    }

    /// Whether the child is current and does its job, and if not, why.
    pub fn readiness<Form>(&self, child: impl IntoChild<Form>) -> Result<Readiness> {
        let child = child.into_child();
        let Some(live) = self.live(&child.body)? else { return Ok(Readiness::waiting("it does not exist yet")) };
        // A create-only child never takes a new body, so waiting for one would never end.
        if child.update != Update::CreateOnly && !self.source.is_current(&child.body) {
            return Ok(Readiness::waiting("it is not up to date"));
        }
        Ok(readiness::judge(&live, child.ready_when))
    }

    pub(crate) fn live(&self, body: &Value) -> Result<Option<Value>> {
        self.source.child(&kind::reference_to(body)).map(|json| parse::parse("child", &json)).transpose()
    }

    /// Why the last attempt to deliver a [`Document`](crate::Document) of this parent failed, if it did.
    pub fn delivery_error(&self, endpoint: &str, path: &str) -> Option<String> {
        self.source.delivery_error(endpoint, path)
    }

    /// The time. It is no subscription: use [`Desired::requeue_after`](crate::Desired::requeue_after).
    pub fn now(&self) -> Timestamp {
        let milliseconds = i64::try_from(self.source.now()).ok();
        milliseconds.and_then(|since_epoch| Timestamp::from_millisecond(since_epoch).ok()).unwrap_or(Timestamp::MAX)
    }

    /// Cryptographically secure random bytes, at most 65,536. They differ in every call, so a child
    /// made from them must be create-only or read back, as [`password`](Self::password) does.
    pub fn random(&self, length: u32) -> Vec<u8> {
        self.source.random(length)
    }
}

fn one<K: Kind + DeserializeOwned>(json: Option<String>) -> Result<Option<K>> {
    json.map(|json| parse::object(&json)).transpose()
}

fn all<K: Kind + DeserializeOwned>(list: Vec<String>) -> Result<Vec<K>> {
    list.into_iter().map(|json| parse::object(&json)).collect()
}

/// A `matchLabels` and `matchExpressions` selector, as the text that [`Cluster::list`] takes.
pub fn selector(selector: &LabelSelector) -> Result<String> {
    Ok(kube::core::Selector::try_from(selector.clone())?.to_string())
}
