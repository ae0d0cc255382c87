//! `offshoot new`. That its crate builds and runs is shown by `installs`.

use super::*;

#[test]
fn the_crate_is_named_after_its_folder_and_uses_the_sdk_of_this_build() {
    let desk = Desk::new(&[]);
    desk.ok("offshoot new ops/backup-plan --group ops.example.org").prints("release/backup_plan.wasm");
    let sdk = repository().join("plugins/sdk").canonicalize().unwrap();
    assert!(desk.read("ops/backup-plan/Cargo.toml").contains(&format!("offshoot-sdk = {{ path = {sdk:?} }}")));
    let sample = &yaml_documents(&desk.read("ops/backup-plan/sample.yaml"))[0];
    assert_eq!((&sample["apiVersion"], &sample["kind"]), (&json!("ops.example.org/v1"), &json!("BackupPlan")));
    desk.ok("! grep -r '@[A-Z]*@' ops && cd ops/backup-plan && cargo fmt --check");
}

#[test]
fn the_sdk_may_be_a_folder_or_a_git_url() {
    let desk = Desk::new(&[]);
    desk.write("my \"sdk\"/Cargo.toml", "name = \"offshoot-sdk\"");
    let cases = [
        ("'my \"sdk\"'", "/my \\\"sdk\\\"\" }"),
        ("https://git.example/o.git", "{ git = \"https://git.example/o.git\" }"),
        ("file:///srv/o#v1", "{ git = \"file:///srv/o\", rev = \"v1\" }"),
        ("git@git.example:team/o.git", "{ git = \"ssh://git@git.example/team/o.git\" }"),
    ];
    for (sdk, dependency) in cases {
        desk.ok(&format!("rm -rf a && offshoot new a --sdk {sdk} && cat a/Cargo.toml")).prints(dependency);
    }
    desk.fails("offshoot new b --sdk /usr").tells("/usr holds neither");
}

#[test]
fn it_overwrites_nothing_and_refuses_names_that_would_not_build() {
    let desk = Desk::new(&[]);
    desk.write("mine/sample.yaml", "precious").fails("offshoot new mine").tells("mine already exists");
    for name in ["My_App", "9lives", "config-map", "serde", ".", "a --group nodot", "a --group apps.k8s.io"] {
        desk.fails(&format!("offshoot new {name}"));
    }
    assert_eq!(desk.ok("find . -type f -exec cat {} +").out, "precious");
}

#[test]
fn an_offshoot_that_cargo_installed_uses_the_revision_that_it_came_from() {
    let desk = Desk::new(&[]);
    // A crate of the same name makes Cargo write its record, without a build of the host.
    desk.write("origin/Cargo.toml", "[package]\nname = \"offshoot\"\nversion = \"0.1.0\"\nedition = \"2024\"");
    desk.write("origin/src/main.rs", "fn main() {}");
    let commit = "git -c user.name=test -c user.email=test@example.com -c commit.gpgsign=false commit -qm first";
    let revision = desk.ok(&format!("cd origin && git init -q && git add . && {commit} && git rev-parse HEAD")).out;
    desk.ok("CARGO_HOME=$PWD/cargo cargo install --git file://$PWD/origin && cp $(command -v offshoot) cargo/bin");
    let source = format!("{{ git = \"file://{}/origin\", rev = \"{}\" }}", desk.folder.display(), revision.trim());
    desk.ok("cargo/bin/offshoot new a && cat a/Cargo.toml").prints(&source);
}
