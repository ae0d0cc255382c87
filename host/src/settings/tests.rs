//! Settings as people write them, and every grant with the act that needs it.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::*;
use crate::object::{Failure, Kind, Manifest, Name, Object, Reason, Selection};

fn parse(text: &str) -> Result<Settings, SettingsError> {
    Settings::parse("x.yaml", text.as_bytes())
}

#[test]
fn empty_files_and_sections_mean_the_defaults() {
    for text in ["", "\u{feff}", "# nothing\n", "---\n", "config:\ngrants:\n  # secrets: true\nlimits:\napprove:\n"] {
        assert_eq!(parse(text), Ok(Settings::default()), "{text:?}");
    }
}

#[test]
fn line_endings_and_encodings_do_not_matter() {
    let clean = "config:\n  text: |\n    a\n    b\nlimits:\n  time: 5s\n  memory: 1Gi\n  log: 100\n";
    let settings = parse(clean).unwrap();
    assert_eq!(settings.config, json!({"text": "a\nb\n"}));
    let limits = Limits { time: Duration::from_secs(5), memory: 1 << 30, log: 100, ..Limits::default() };
    assert_eq!(settings.limits, limits);
    let windows = format!("\u{feff}---\n{clean}---\n").replace('\n', "\r\n");
    assert_eq!(parse(&windows).as_ref(), Ok(&settings));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(Settings::parse("x.yaml", &utf16), Ok(settings));
}

#[test]
fn quotes_around_a_number_or_a_switch_matter_only_in_the_config() {
    let settings = parse("config: {a: '7'}\nlimits: {children: '7'}\ngrants: {secrets: 'true'}").unwrap();
    assert_eq!((settings.config, settings.limits.children, settings.grants.secrets), (json!({"a": "7"}), 7, true));
}

#[test]
fn a_mistake_names_its_line() {
    for (text, line, cause) in [
        ("config: {}\ngrant: {}", 2, "grant"),
        ("grants:\n  secrets: true\n  namespace: [a]\n", 3, "namespace"),
        ("grants:\n  namespaces:\n    - a\n    - {name: b, readonly: true}\n    - c", 4, "readonly"),
        ("grants:\n  namespaces:\n    - a\n    - B\n    - c", 4, "name of a namespace"),
        ("limits:\n  children: 5\n  memory: lots\n  time: 1s", 3, "256Mi"),
        ("limits:\n  time: 5\n  children: 5", 2, "500ms"),
        ("grants:\n  secrets: true\n  adopt: [deployments]\nconfig: {}", 3, "Deployment.apps"),
        ("config: {}\n---\nlimits: {}", 3, "second document"),
        ("limits: {}\nlimits: {}", 2, "duplicate"),
    ] {
        let error = parse(text).unwrap_err().to_string();
        assert!(error.starts_with(&format!("x.yaml, line {line}: ")) && error.contains(cause), "{text:?}: {error}");
    }
}

#[test]
fn oversized_input_is_refused() {
    let laughs: String = (1..12).map(|n| format!("  a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9))).collect();
    for (text, cause) in [
        (format!("config: {}", "x".repeat(1 << 20)), "limit of 1Mi"),
        (format!("config: {}{}", "[".repeat(100), "]".repeat(100)), "nested more than 64"),
        (format!("config:\n  a0: &a0 x\n{laughs}"), "aliases expand to more than"),
    ] {
        let error = parse(&text).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn credentials_appear_in_no_error_or_debug_text() {
    let endpoint = |lines: &str| parse(&format!("grants:\n  endpoints:\n    a:\n      {lines}"));
    let good = endpoint("url: http://a/b/\n      headers: {X-Key: hunter2}").unwrap();
    assert_eq!(good.grants.endpoints["a"].url.as_str(), "http://a/b");
    assert!(!format!("{good:?}").contains("hunter2"));
    for lines in ["url: http://me:hunter2@a", "url: http://a?k=hunter2", "url: http://a\n      headers: {K: [hunter2]}"]
    {
        assert!(!endpoint(lines).unwrap_err().to_string().contains("hunter2"));
    }
}

#[test]
fn documents_carry_their_lines() {
    let documents = yaml::documents("a.yaml", b"# c\na: 0644\n---\n---\n\nb: [1]\n").unwrap();
    let found: Vec<_> = documents.into_iter().map(|document| (document.line, document.value)).collect();
    assert_eq!(found, [(2, json!({"a": 420})), (6, json!({"b": [1]}))]);
}

fn maps() -> Kind {
    Kind::namespaced("v1", "ConfigMap", "configmaps")
}

fn secrets() -> Kind {
    Kind::namespaced("v1", "Secret", "secrets")
}

fn bindings() -> Kind {
    Kind::namespaced("rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings")
}

fn manifest() -> Manifest {
    Manifest {
        name: "demo".into(),
        version: "1".into(),
        parent: Selection::all(maps()),
        owns: vec![Kind::namespace(), bindings()],
        reads: vec![Selection::all(secrets())],
        crd: None,
        finalizes: false,
        endpoints: vec!["gateway".into()],
    }
}

type Act<'a> = &'a dyn Fn(Access<'_>) -> Result<(), Failure>;

fn attempt(settings: &str, act: Act<'_>) -> Result<(), Failure> {
    let parent = Object::from_value(&maps(), &json!({"metadata": {"name": "p", "namespace": "home"}})).unwrap();
    let namespace_object = |name: &str| {
        let body = json!({"metadata": {"name": name, "labels": {"team": name}}});
        Some(Arc::new(Object::from_value(&Kind::namespace(), &body).unwrap()))
    };
    let grants = parse(settings).unwrap().grants;
    act(Access { grants: &grants, manifest: &manifest(), parent: &parent, namespace_object: &namespace_object })
}

#[test]
fn the_parents_namespace_needs_no_grant() {
    let home = Name::new("home", "a");
    attempt("", &|access| {
        access.see_parent()?;
        access.read(&maps(), Some("home"))?;
        access.read(&Kind::namespace(), None)?;
        access.child(&secrets(), &home, &json!({"type": "Opaque"}), false)?;
        access.parent_fields(&json!({"metadata": {"labels": {"a.b/c": "d"}, "annotations": {"e": null}}}))
    })
    .unwrap();
}

#[test]
fn each_refusal_prints_the_lines_that_allow_it() {
    let (home, away) = (Name::new("home", "a"), Name::new("no", "a"));
    let token = json!({"metadata": {"name": "t"}, "type": "kubernetes.io/service-account-token"});
    let binding = json!({"roleRef": {"kind": "ClusterRole", "name": "system:a, b\n"}});
    let acts: [Act<'_>; 14] = [
        &|access| access.read(&maps(), Some("away")),
        &|access| access.read(&maps(), None),
        &|access| access.read(&secrets(), Some("home")),
        &|access| access.read_object(&secrets(), &Object::from_value(&secrets(), &token).unwrap()),
        &|access| access.touch(&maps(), &away),
        &|access| access.touch(&Kind::namespace(), &Name::new("", "a")),
        &|access| access.child(&bindings(), &away, &binding, false),
        &|access| access.child(&secrets(), &home, &token, false),
        &|access| access.child(&secrets(), &home, &Value::Null, true),
        &|access| access.child(&maps(), &home, &Value::Null, true),
        &|access| access.parent_fields(&json!({"spec": {"replicas": 1, "selector": {"a.b": "c"}}})),
        &|access| access.parent_fields(&json!({"metadata": {"finalizers": []}})),
        &|access| access.parent_fields(&json!({"metadata": null})),
        &|access| access.endpoint("gateway", false).map(drop),
    ];
    for act in acts {
        let refusal = attempt("", act).unwrap_err();
        assert_eq!(refusal.reason, Reason::Refused);
        let (_, lines) = refusal.message.split_once("settings:\n").unwrap();
        assert_eq!(attempt(lines, act), Ok(()), "{lines}");
    }
}

#[test]
fn a_grant_allows_no_more_than_it_says() {
    let settings = "grants:
      namespaces: [{selector: team=a}, {name: b, readOnly: true}]
      rbac: {kinds: [RoleBinding], bind: [Role/view]}
      adopt: [Secret]
      parentFields: [spec.replicas]";
    let allowed = |act: Act<'_>| attempt(settings, act).is_ok();
    assert!(allowed(&|access| access.touch(&maps(), &Name::new("a", "x"))));
    assert!(allowed(&|access| access.read(&maps(), Some("b"))));
    assert!(!allowed(&|access| access.touch(&maps(), &Name::new("b", "x"))));
    assert!(!allowed(&|access| access.read(&maps(), Some("c"))));
    let home = Name::new("home", "x");
    for (kind, name, expected) in [("Role", "view", true), ("ClusterRole", "view", false), ("Role", "edit", false)] {
        let body = json!({"roleRef": {"kind": kind, "name": name}});
        assert_eq!(allowed(&|access| access.child(&bindings(), &home, &body, false)), expected);
    }
    assert!(!allowed(&|access| access.child(&secrets(), &home, &Value::Null, true)));
    for fields in [json!({"spec": null}), json!({"spec": {"paused": true}}), json!({"spec.replicas": 1})] {
        assert!(!allowed(&|access| access.parent_fields(&fields)), "{fields}");
    }
}

#[test]
fn what_a_manifest_lacks_can_be_pasted() {
    let lines = Grants::default().missing_for(&manifest()).unwrap();
    assert!(["Namespace", "RoleBinding", "secrets: true", "gateway"].iter().all(|part| lines.contains(part)));
    assert_eq!(parse(&lines).unwrap().grants.missing_for(&manifest()), None);
}
