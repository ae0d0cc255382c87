//! Each limit ends the call with a clear refusal, changes no child, and harms no other plugin.

use std::process::{Command, Stdio};

use offshoot_tests::*;

use crate::{component, loops_at_instantiation};

fn stunt(t: &Test, name: &str, act: &str) {
    let metadata = json!({"name": name});
    t.apply(json!({"apiVersion": "test.offshoot.dev/v1", "kind": "Stunt", "metadata": metadata, "spec": {"act": act}}));
}

#[test]
fn each_overstep_is_refused_and_changes_no_child() {
    let t = Test::new();
    let host = t.run("hostile");
    let refusals = [
        ("loop", "LimitExceeded", "ran for more than its limit of 2s: mend it, or raise `limits.time`"),
        ("memory", "LimitExceeded", "limit of 128Mi: mend it, or raise `limits.memory`"),
        ("recursion", "LimitExceeded", "overflowed its stack"),
        ("children", "LimitExceeded", "limit of 5000: mend it, or raise `limits.children`"),
        ("output", "LimitExceeded", "limit of 32Mi: mend it, or raise `limits.output`"),
        ("values", "LimitExceeded", "more JSON values"),
        ("nesting", "LimitExceeded", "nested more than 100 deep"),
        ("conditions", "LimitExceeded", "more than 100 conditions"),
        ("random", "LimitExceeded", "65536 random bytes"),
        ("handles", "PluginTrapped", "trapped"),
        ("trap", "PluginTrapped", "unreachable"),
        ("syntax", "InvalidOutput", "the status from the plugin is not JSON"),
    ];
    for (act, reason, text) in refusals {
        stunt(&t, act, "behave");
        t.synced("Stunt", act);
        let before = t.get("ConfigMap", act);
        stunt(&t, act, act);
        t.unsynced("Stunt", act, text);
        assert_eq!(condition(&t.get("Stunt", act), "Synced")["reason"], reason);
        assert_eq!(t.get("ConfigMap", act), before);
        stunt(&t, act, "recover");
    }
    for (act, ..) in refusals {
        t.synced("Stunt", act);
        // Each call has an instance of its own, so its counter starts anew.
        assert_eq!(t.get("ConfigMap", act)["data"], json!({"act": "recover", "calls": "1"}));
    }
    assert!(host.resident_kib() < 512 << 10);
}

#[test]
fn limits_can_be_set() {
    let t = Test::new();
    t.plugins.settings("hostile", "limits: {memory: 256Mi, output: 64Ki, children: 10}");
    let _host = t.run("hostile");
    ["memory", "reads", "children"].into_iter().for_each(|act| stunt(&t, act, act));
    t.synced("Stunt", "memory");
    t.unsynced("Stunt", "reads", "limit of 64Ki");
    t.unsynced("Stunt", "children", "limit of 10:");
}

#[test]
fn a_small_call_needs_only_the_memory_that_its_instance_starts_with() {
    let wasm = plugin_bytes("webapp");
    let pages = wasmparser::Parser::new(0).parse_all(&wasm).find_map(|payload| match payload.unwrap() {
        wasmparser::Payload::MemorySection(memories) => Some(memories.into_iter().next()?.unwrap().initial),
        _ => None,
    });
    let folder = tempfile::tempdir().unwrap();
    let plugins = PluginFolder::new(folder.path().join("plugins"));
    plugins.add("webapp").settings("webapp", format!("limits: {{memory: {}Ki}}", pages.unwrap() * 64));
    let mut render = offshoot();
    render.arg("render").arg(plugins.path().join("webapp.wasm")).env("OFFSHOOT_CACHE_DIR", compile_cache());
    let output = render.arg("-f").arg(repository().join("plugins/webapp/sample.yaml")).output().unwrap();
    let rendered = String::from_utf8_lossy(&output.stdout);
    assert!(rendered.contains("kind: Deployment"), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn logs_and_events_are_bounded_and_stay_text() {
    let t = Test::new();
    let host = t.run("hostile");
    for act in ["logs", "escapes", "events"] {
        stunt(&t, act, act);
        t.synced("Stunt", act);
    }
    host.wait_log("log lines beyond the limit of 16Ki");
    host.settled();
    let (logs, passes) = (host.logs(), host.metrics().total("passes_total") as usize);
    assert!(logs.lines().count() < 512 * passes, "{} lines in {passes} passes", logs.lines().count());
    assert!(logs.contains(r"wipe\u{1b}[2J\u{7}\r\nERROR forged line\u{202e}"));
    assert!(!logs.contains(['\x1b', '\x07', '\r', '\u{202e}']) && !logs.contains("\nERROR forged"));
    assert!((1..=32).contains(&t.events("events").len()));
}

#[test]
fn a_stuck_plugin_holds_up_neither_another_nor_the_lease_nor_the_exit() {
    let t = Test::new();
    t.plugins.add("puppet").add("hostile").settings("hostile", "limits: {time: 1h}");
    let host = t.host().without("--no-leader-election").start();
    (0..40).for_each(|index| stunt(&t, &format!("stuck-{index}"), "loop"));
    eventually("the calls are stuck", || host.metrics().sum("passes_running", &[("plugin", "hostile")]) >= 32.0);

    let lease = format!("offshoot-{}", t.namespace);
    let renewed = t.get("Lease", &lease)["spec"]["renewTime"].clone();
    t.create(puppet("healthy", json!({"children": [config_map("made", json!({}))]})));
    t.synced("Puppet", "healthy");
    t.wait("Lease", &lease, |lease| lease["spec"]["renewTime"] != renewed);
    assert_eq!(host.metrics().total("terms_total"), 1);
    assert_eq!(host.metrics().sum("passes_total", &[("plugin", "hostile")]), 0.0);
    host.stop();
}

#[test]
fn a_file_that_loops_while_it_loads_is_reported_and_the_others_run() {
    let t = Test::new();
    t.plugins.add("puppet").write("early.wasm", loops_at_instantiation()).settings("early", "limits: {time: 100ms}");
    t.plugins.add_as("hostile", "late").settings("late", "{config: {act: loop}, limits: {time: 200ms}}");
    let host = t.host().spawn();
    assert!(host.wait_log("limit of 100ms").contains("early.wasm"));
    assert!(host.wait_log("limit of 200ms").contains("late.wasm"));
    t.create(puppet("healthy", json!({})));
    t.synced("Puppet", "healthy");
}

#[test]
fn plugins_run_and_meet_their_limits_in_a_small_address_space() {
    let t = Test::new();
    t.plugins.add("hostile");
    let mut command = Command::new("sh");
    command.args(["-c", r#"ulimit -v 3000000 && exec "$@""#, "sh"]).arg(offshoot_binary());
    command.args(["run", "--no-leader-election", "--namespace", &t.namespace, "--host-namespace", &t.namespace]);
    command.arg("--plugins").arg(t.plugins.path()).arg("--kubeconfig").arg(t.cluster.control_plane.kubeconfig());
    let mut host = t.cluster.control_plane.guardian().spawn(command.stderr(Stdio::piped())).unwrap();
    stunt(&t, "good", "behave");
    stunt(&t, "greedy", "memory");
    t.synced("Stunt", "good");
    t.unsynced("Stunt", "greedy", "limit of 128Mi");
    host.kill().unwrap();
    assert!(String::from_utf8_lossy(&host.wait_with_output().unwrap().stderr).contains("memory on demand"));
}

#[test]
fn tables_are_bounded_with_and_without_a_pool() {
    let section = |id: u8, body: &[u8]| [&[id, body.len() as u8], body].concat();
    let tables = [&[9][..], &[0x70, 0, 1].repeat(9)].concat();
    let module = [&b"\0asm\x01\0\0\0"[..], &section(4, &tables)].concat();
    // A nested component that instantiates the module, and is itself instantiated.
    let first_instantiated = [1, 0, 0, 0];
    let nested = [&b"\0asm\x0d\0\x01\0"[..], &section(1, &module), &section(2, &first_instantiated)].concat();
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("tables.wasm");
    std::fs::write(&file, [component("hostile"), section(4, &nested), section(5, &first_instantiated)].concat())
        .unwrap();
    for script in [r#"exec "$@""#, r#"ulimit -v 3000000 && exec "$@""#] {
        let mut command = Command::new("sh");
        command.args(["-c", script, "sh"]).arg(offshoot_binary()).arg("inspect").arg(&file);
        let output = command.env("OFFSHOOT_CACHE_DIR", compile_cache()).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr).replace("tables.wasm", "");
        assert!(!output.status.success() && said.contains("table"), "{script}: {said}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn the_clock_of_the_time_limit_sleeps_while_no_plugin_runs() {
    let t = Test::new();
    let host = t.run("hostile");
    stunt(&t, "good", "behave");
    t.synced("Stunt", "good");
    let wake_ups = || {
        let threads = std::fs::read_dir(format!("/proc/{}/task", host.pid())).unwrap();
        let mut states = threads.filter_map(|thread| std::fs::read_to_string(thread.ok()?.path().join("status")).ok());
        let ticker = states.find(|state| state.contains("plugin-ticker")).unwrap();
        ticker.lines().find(|line| line.starts_with("voluntary_ctxt_switches")).unwrap().to_owned()
    };
    eventually("it stays asleep for many ticks", || {
        let before = wake_ups();
        host.idle();
        wake_ups() == before
    });
}
