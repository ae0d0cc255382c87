//! A test plugin that does what a script says. It passes everything to the host unchecked, so a
//! script can also give answers that the host must refuse.
//!
//! # The manifest comes from `config`
//!
//! ```yaml
//! name: puppet                 # the default
//! version: "1"
//! parent: v1/ConfigMap         # default: test.offshoot.dev/v1/Puppet
//! defines: true                # a CRD that takes any spec and status (the default for a parent
//!                              # under offshoot.dev), false, or a whole CRD
//! labels: app=web              # the parents' selectors
//! fields: metadata.name=a
//! owns: [v1/ConfigMap, apps/v1/Deployment]          # default: [v1/ConfigMap]
//! reads: [v1/Secret, {kind: v1/Pod, labels: a=b, fields: spec.nodeName=n}]
//! finalizes: true
//! endpoints: [admin]
//! refuse: message              # `describe` fails
//! script: {...}                # defaults for each parent's script, key by key
//! override: {...}              # replaces keys of each parent's script
//! ```
//!
//! A kind is `apiVersion/Kind`. Its plural is guessed, and Kubernetes' cluster-scoped kinds and
//! those named `Cluster...` have no namespace; `{kind: ..., plural: ..., namespaced: ...}` says otherwise.
//!
//! # The script comes from the parent
//!
//! It is the JSON in the annotation `script`, or else the `spec` of a parent under `offshoot.dev`.
//! A *reference* is `apiVersion/Kind/name`, or `{ref: apiVersion/Kind/name, namespace: ns}`.
//!
//! ```yaml
//! children:
//!   - {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}      # a bare body, or with options:
//!   - {body: {...}, update: create-only, retain: true, adopt: true}   # retain: false is `delete`
//!   - {raw: "{not json"}
//!   - {body: {metadata: {name: "a-$i"}, ...}, times: 100}         # $i counts from 0
//! documents: [{endpoint: admin, path: routes/1, body: {...}, markAt: /labels, adopt: true}]
//! keep: [v1/ConfigMap/a, {ref: v1/ConfigMap/b, reason: why}]
//! hold: reason
//! status: {any: fields}
//! conditions: [{type: Ready, status: "True", reason: Fine, message: ""}]
//! parent: {metadata: {labels: {a: b}}}                            # set-on-parent
//! events: [{type: Warning, reason: Odd, message: text}]
//! requeueAfter: 200                                               # milliseconds
//! logs: [text, {level: warn, message: text}]
//! retry: message                                                  # or `invalid`, or `panic`
//! loop: true
//! spin: 500                                                       # be busy for these milliseconds
//! finalize:                                                       # the script of `finalize`: all
//!   remove: [v1/ConfigMap/a]                                      # of the above, and these two
//!   pending: reason
//! ```
//!
//! Logs come first, then failures, then the rest. Null entries of a list are skipped.
//!
//! # Anywhere in a script, a map with one of these keys stands for a value
//!
//! | Expression | Value |
//! |---|---|
//! | `{$get: REF}`, `{$child: REF}` | the object, or null |
//! | `{$childStatus: REF}` | the child's status, or null |
//! | `{$list: KIND, namespace: ns, labels: a=b}`, `{$children: KIND}` | the objects |
//! | `{$isCurrent: BODY}` | true or false |
//! | `{$deliveryError: PATH, endpoint: admin}` | the message, or null |
//! | `{$parent: /json/pointer}`, `{$config: /json/pointer}` | that part, or null |
//! | `{$now: true}`, `{$random: BYTES}` | milliseconds; hex digits |
//! | `{$if: X, equals: Y, then: A, else: B}` | A if X equals Y, or without `equals` if X is not null, false or empty |
//!
//! Beside any of them, `at: /json/pointer` picks a part (of each item of `$list` and `$children`),
//! `or: X` replaces null, and `text: true` turns the result into a string, as a ConfigMap needs.
//! Only the branch that `$if` takes is evaluated. In every string, `$name` is the parent's name.
//!
//! ```yaml
//! status: {seen: {$get: v1/ConfigMap/source, at: /data/key, or: missing}}
//! finalize: {pending: {$if: {$child: batch/v1/Job/backup, at: /status/succeeded}, else: backing up}}
//! ```

#![cfg_attr(target_family = "wasm", expect(unsafe_code, reason = "wit-bindgen's exports"))]

mod answer;
mod expand;
mod manifest;

use serde_json::{Map, Value};

use self::offshoot::plugin::host;

wit_bindgen::generate!({ path: "../../../wit", world: "plugin" });

pub struct Puppet;

impl Guest for Puppet {
    fn describe(config: String) -> Result<Manifest, String> {
        report_panics();
        manifest::describe(&parse(&config))
    }

    fn reconcile(parent: String, cluster: &Cluster) -> Result<Desired, Failure> {
        perform(&parent, cluster, |mut script| {
            script.remove("finalize");
            script.into()
        })
    }

    fn finalize(parent: String, cluster: &Cluster) -> Result<Desired, Failure> {
        perform(&parent, cluster, |mut script| script.remove("finalize").unwrap_or_default())
    }
}

#[cfg(target_family = "wasm")]
export!(Puppet);

fn perform(parent: &str, cluster: &Cluster, part: fn(Map<String, Value>) -> Value) -> Result<Desired, Failure> {
    report_panics();
    let (parent, config) = (parse(parent), parse(&cluster.config()));
    let own = match parent["metadata"]["annotations"]["script"].as_str() {
        Some(script) => parse(script),
        None if text(&parent["apiVersion"]).contains("offshoot.dev/") => parent["spec"].clone(),
        None => Value::Null,
    };
    let layers = [&config["script"], &own, &config["override"]];
    let script = layers.into_iter().filter_map(Value::as_object).flat_map(Map::clone).collect();
    answer::give(&expand::Scene { parent: &parent, config: &config, cluster }.expand(&part(script)))
}

fn report_panics() {
    std::panic::set_hook(Box::new(|panic| {
        let location = panic.location().map(ToString::to_string).unwrap_or_default();
        host::panicking(&format!("{location}: {}", panic.payload_as_str().unwrap_or_default()));
    }));
}

fn parse(json: &str) -> Value {
    json.parse().expect("not JSON")
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten().filter(|item| !item.is_null())
}

/// Splits `apps/v1/Deployment` or `v1/Pod` into group, version and kind.
fn split_kind(kind: &str) -> (&str, &str, &str) {
    let (api_version, name) = kind.rsplit_once('/').expect("write a kind as apiVersion/Kind");
    let (group, version) = api_version.rsplit_once('/').unwrap_or(("", api_version));
    (group, version, name)
}

fn reference(value: &Value) -> host::Reference {
    let path = value.as_str().unwrap_or(text(&value["ref"]));
    let (kind, name) = path.rsplit_once('/').expect("write a reference as apiVersion/Kind/name");
    let (group, _, kind) = split_kind(kind);
    let namespace = value["namespace"].as_str().map(str::to_owned);
    host::Reference { group: group.into(), kind: kind.into(), namespace, name: name.into() }
}
