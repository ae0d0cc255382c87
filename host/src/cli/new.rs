//! `offshoot new`: a plugin crate from the files in `templates/new`. It overwrites nothing.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs};

use anyhow::{Context as _, ensure};
use serde_json::Value;

use super::output::{BOLD, PLAIN, Page};
use crate::object::is_dns_label;

const FILES: [(&str, &str); 6] = [
    (".cargo/config.toml", include_str!("../../templates/new/config.toml.in")),
    (".gitignore", "/target\n"),
    ("Cargo.toml", include_str!("../../templates/new/Cargo.toml.in")),
    ("sample.yaml", include_str!("../../templates/new/sample.yaml.in")),
    ("src/lib.rs", include_str!("../../templates/new/lib.rs.in")),
    ("src/tests.rs", include_str!("../../templates/new/tests.rs.in")),
];

/// The types that the template and its derived code use.
const TAKEN_TYPES: &str = "Box Child Clone Cluster ConfigMap CustomResource Debug Default Deserialize Desired Document Err \
    Error IntoChild JsonSchema List Manifest None ObjectMeta Ok Operator Option Plugin Readiness ResourceExt Result Self \
    Serialize Some Spec Status String TestCluster Value Vec View";
const TAKEN_CRATES: &str = "alloc core k8s-openapi kube log offshoot-sdk schemars serde serde-json std test";

/// Make a plugin crate with a typed parent, a child, a test and a sample
#[derive(clap::Args)]
#[command(after_help = "Examples:
  offshoot new greeting
  offshoot new operators/backup-plan --group ops.example.org
  offshoot new greeting --sdk ../offshoot")]
pub struct Args {
    /// The folder to make. Its name names the plugin and, in CamelCase, the parent's kind
    #[arg(value_name = "NAME")]
    folder: PathBuf,

    /// The parent's API group
    #[arg(long, value_name = "DOMAIN", default_value = "example.com")]
    group: String,

    /// The SDK, as a folder or a git URL with an optional #REVISION [default: where this offshoot came from]
    #[arg(long, env = "OFFSHOOT_SDK", value_name = "PATH|URL")]
    sdk: Option<String>,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let Self { folder, group, sdk } = self;
        let name = folder.file_name().map(|name| name.to_string_lossy()).unwrap_or_default();
        // The plural, which may be three letters longer, must be a DNS label too.
        let is_name = is_dns_label(&name) && name.len() <= 58 && name.starts_with(|c: char| c.is_ascii_lowercase());
        ensure!(
            is_name,
            "{name:?} cannot name a plugin: use up to 58 lower-case letters, digits and inner dashes, a letter first"
        );
        let words = name.split('-').filter(|word| !word.is_empty());
        let kind: String = words.map(|word| word[..1].to_ascii_uppercase() + &word[1..]).collect();
        let is_taken = TAKEN_TYPES.split(' ').any(|it| it == kind) || TAKEN_CRATES.split(' ').any(|it| it == name);
        ensure!(!is_taken, "{name:?} is the name of something that the plugin uses: choose another, such as my-{name}");
        let is_reserved =
            group == "offshoot.dev" || [".k8s.io", ".kubernetes.io"].iter().any(|it| format!(".{group}").ends_with(it));
        let is_domain = group.contains('.') && group.split('.').all(is_dns_label);
        ensure!(
            is_domain && !is_reserved,
            "{group:?} cannot be the API group: use a domain of your own, such as example.com"
        );
        let is_free = !folder.exists() || fs::read_dir(&folder).is_ok_and(|mut entries| entries.next().is_none());
        ensure!(is_free, "{} already exists: choose another name", folder.display());
        let sdk = sdk.map_or_else(own_sdk, |given| sdk_at(&given))?;

        let wasm = format!("target/wasm32-unknown-unknown/release/{}.wasm", name.replace('-', "_"));
        for (file, template) in FILES {
            let path = folder.join(file);
            let values = [("NAME", &*name), ("KIND", &kind), ("GROUP", &group), ("SDK", &sdk)];
            let text =
                values.iter().fold(template.to_owned(), |text, (key, value)| text.replace(&format!("@{key}@"), value));
            let written = fs::create_dir_all(path.parent().unwrap_or(&folder)).and_then(|()| fs::write(&path, text));
            written.with_context(|| format!("cannot write {}", path.display()))?;
        }
        let mut page = Page::default();
        page.add(
            "",
            BOLD,
            format!("Made the plugin {name}, for the kind {kind}.{group}. In {}, run:", folder.display()),
        );
        page.add("  ", PLAIN, "cargo test\ncargo build --release --target wasm32-unknown-unknown");
        page.add("  ", PLAIN, format!("offshoot render {wasm} -f sample.yaml"));
        page.add("  ", PLAIN, "offshoot local --plugins target/wasm32-unknown-unknown/release");
        page.print()?;
        Ok(ExitCode::SUCCESS)
    }
}

/// The repository that `cargo install` has on record, the folder that a release archive has beside
/// the binary, or the checkout in which it was built.
fn own_sdk() -> anyhow::Result<String> {
    let binary = env::current_exe().and_then(fs::canonicalize)?;
    let folder = binary.parent().unwrap_or(&binary);
    let installed =
        fs::read(folder.join("../.crates2.json")).ok().and_then(|json| serde_json::from_slice::<Value>(&json).ok());
    let mut packages = installed.iter().filter_map(|record| record["installs"].as_object()).flat_map(|it| it.keys());
    let url = packages.find_map(|id| id.strip_prefix("offshoot ")?.split_once(" (git+")?.1.strip_suffix(')'));
    let candidates = [folder.join("sdk"), Path::new(env!("CARGO_MANIFEST_DIR")).join("..")];
    let found = url.map(from_git).or_else(|| candidates.iter().find_map(|folder| from_folder(folder)));
    found.context("cannot find the SDK that came with this offshoot: name its folder or git URL with --sdk")
}

fn sdk_at(given: &str) -> anyhow::Result<String> {
    // Cargo does not take git's short form of an SSH address.
    match given.split_once(':') {
        Some((_, rest)) if rest.starts_with("//") => Ok(from_git(given.trim_start_matches("git+"))),
        Some((server, path)) if server.contains('@') && !server.contains('/') => {
            Ok(from_git(&format!("ssh://{server}/{path}")))
        }
        _ => from_folder(Path::new(given))
            .with_context(|| format!("{given} holds neither the crate offshoot-sdk nor plugins/sdk")),
    }
}

fn from_git(url: &str) -> String {
    let (url, revision) = url.split_once('#').map_or((url, None), |(url, revision)| (url, Some(revision)));
    let revision = revision.map(|revision| format!(", rev = {}", Value::from(revision))).unwrap_or_default();
    // The query is Cargo's way to write a branch or a tag, which the revision has settled.
    format!("git = {}{revision}", Value::from(url.split('?').next().filter(|_| !revision.is_empty()).unwrap_or(url)))
}

fn from_folder(folder: &Path) -> Option<String> {
    let is_sdk = |folder: &PathBuf| {
        fs::read_to_string(folder.join("Cargo.toml")).is_ok_and(|it| it.contains("name = \"offshoot-sdk\""))
    };
    let folder = [folder.to_owned(), folder.join("plugins/sdk"), folder.join("sdk")].into_iter().find(is_sdk)?;
    Some(format!("path = {}", Value::from(folder.canonicalize().ok()?.to_str()?)))
}
