//! Runs etcd, the API server and the controller manager. Only the API server opens a port.

use std::collections::HashSet;
use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Context as _, anyhow, bail};
use serde_json::json;
use tokio::sync::Mutex;

use super::{Certificate, Guardian, User, kubeconfig};
use crate::cluster::{Cluster, Connection, Query};
use crate::object::{Kind, Name, Object, Selection, Uid};

const START_DEADLINE: Duration = Duration::from_secs(300);
const POLL: Duration = Duration::from_millis(100);
/// etcd listens on a socket file in the private folder, so it needs no credentials.
const ETCD: &str = "unix://etcd:0";
const ETCD_PEER: &str = "unix://etcd-peer:0";
const CONTROLLERS: &str = "garbage-collector-controller,namespace-controller,serviceaccount-controller,\
    persistentvolumeclaim-protection-controller,persistentvolume-protection-controller";

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The folder with `etcd`, `kube-apiserver` and `kube-controller-manager`; by default, the PATH.
    pub binaries: Option<PathBuf>,
    /// Besides the administrator.
    pub users: Vec<User>,
    /// Whether to record the requests of `users` in [`ControlPlane::audit_log`].
    pub audit: bool,
    /// Besides the default ones.
    pub admission_plugins: Vec<String>,
    pub apiserver_flags: Vec<String>,
}

pub struct ControlPlane {
    // Dropped in this order: the processes end before their folder goes.
    controllers: Mutex<Option<Controllers>>,
    apiserver: Process,
    apiserver_flags: Vec<String>,
    etcd: Process,
    launcher: Launcher,
    cluster: Cluster,
    server: String,
    certificate: Certificate,
    admin: User,
}

struct Controllers {
    _process: Process,
    /// The CRDs that were served when it started.
    knows: HashSet<Uid>,
}

impl ControlPlane {
    /// Returns once the API server is ready. [`Self::run_controllers`] adds the controller manager.
    pub async fn start(options: &Options) -> anyhow::Result<Self> {
        let launcher = Launcher { guardian: Guardian::new()?, binaries: options.binaries.clone() };
        let (certificate, admin) = (Certificate::generate()?, User::new("admin", true)?);
        let tokens: String = options.users.iter().chain([&admin]).map(User::token_line).collect();
        launcher.write("tokens.csv", tokens)?;
        launcher.write("tls.crt", &certificate.pem)?;
        launcher.write("tls.key", &certificate.key)?;
        let accounts = rcgen::KeyPair::generate()?;
        launcher.write("accounts.key", accounts.serialize_pem())?;
        launcher.write("accounts.pub", accounts.public_key_pem())?;
        launcher.write("audit-policy.json", audit_policy(&options.users))?;

        let mut etcd = launcher.run("etcd", &etcd_flags())?;
        let mut ports_to_try = 5;
        loop {
            let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
            let server = format!("https://127.0.0.1:{port}");
            let path =
                launcher.write("kubeconfig", kubeconfig(&server, &certificate, &admin, "default").to_string())?;
            let apiserver_flags = apiserver_flags(port, options);
            let mut apiserver = launcher.run("kube-apiserver", &apiserver_flags)?;
            ports_to_try -= 1;
            match ready(path, [&mut etcd, &mut apiserver]).await {
                Ok(cluster) => {
                    let controllers = Mutex::default();
                    return Ok(Self {
                        controllers,
                        apiserver,
                        apiserver_flags,
                        etcd,
                        launcher,
                        cluster,
                        server,
                        certificate,
                        admin,
                    });
                }
                // Another program can take the port between our choosing it and the server's binding it.
                Err(error) if ports_to_try > 0 && error.to_string().contains("address already in use") => {}
                Err(error) => return Err(error),
            }
        }
    }

    pub fn kill_apiserver(&mut self) -> anyhow::Result<()> {
        self.apiserver.child.kill()?;
        Ok(self.apiserver.child.wait().map(drop)?)
    }

    /// Kills the API server if it runs, and starts it again on its port, with all that etcd holds.
    pub async fn restart_apiserver(&mut self) -> anyhow::Result<()> {
        self.kill_apiserver()?;
        self.apiserver = self.launcher.run("kube-apiserver", &self.apiserver_flags)?;
        ready(self.kubeconfig(), [&mut self.etcd, &mut self.apiserver]).await.map(drop)
    }

    /// Has the controller manager run and know every CRD that is served now.
    ///
    /// Its garbage collector looks for new kinds only every 30 s, so a new CRD restarts it.
    pub async fn run_controllers(&self) -> anyhow::Result<()> {
        let mut controllers = self.controllers.lock().await;
        let crds = self.established_crds().await?;
        if controllers.as_ref().is_some_and(|running| running.knows.is_superset(&crds)) {
            return Ok(());
        }
        *controllers = None;
        let flags = [
            "--kubeconfig=kubeconfig",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=500",
            "--kube-api-burst=1000",
            &format!("--controllers={CONTROLLERS}"),
        ];
        let process = self.launcher.run("kube-controller-manager", &flags.map(String::from))?;
        *controllers = Some(Controllers { _process: process, knows: crds });
        Ok(())
    }

    async fn established_crds(&self) -> anyhow::Result<HashSet<Uid>> {
        let kind =
            Kind::cluster_scoped("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions");
        let mut crds = HashSet::new();
        let query = Query { selection: Selection::all(kind), namespace: None };
        let established = |crd: &Object| {
            let crd = crd.value();
            let conditions = crd["status"]["conditions"].as_array().map_or(&[][..], Vec::as_slice);
            conditions.iter().any(|condition| condition["type"] == "Established" && condition["status"] == "True")
        };
        let each = |page: Vec<_>| crds.extend(page.iter().filter(|crd| established(crd)).map(|crd| crd.uid().clone()));
        self.cluster.list(&query, each).await.context("cannot list the local cluster's CRDs")?;
        Ok(crds)
    }

    /// The administrator's kubeconfig.
    pub fn kubeconfig(&self) -> PathBuf {
        self.guardian().folder().join("kubeconfig")
    }

    /// One JSON event a line. A request is in it before it takes effect, and again once answered.
    pub fn audit_log(&self) -> PathBuf {
        self.guardian().folder().join("audit.log")
    }

    /// Such as `https://127.0.0.1:40123`.
    pub fn server(&self) -> &str {
        &self.server
    }

    pub fn certificate(&self) -> &Certificate {
        &self.certificate
    }

    pub fn admin(&self) -> &User {
        &self.admin
    }

    /// For further files and processes that must end with the control plane.
    pub fn guardian(&self) -> &Guardian {
        &self.launcher.guardian
    }

    /// The process IDs of etcd and the API server.
    pub fn process_ids(&self) -> [u32; 2] {
        [self.etcd.child.id(), self.apiserver.child.id()]
    }
}

fn etcd_flags() -> Vec<String> {
    vec![
        "--data-dir=etcd".into(),
        "--unsafe-no-fsync".into(),
        format!("--listen-client-urls={ETCD}"),
        format!("--advertise-client-urls={ETCD}"),
        format!("--listen-peer-urls={ETCD_PEER}"),
        format!("--initial-advertise-peer-urls={ETCD_PEER}"),
        format!("--initial-cluster=default={ETCD_PEER}"),
    ]
}

fn apiserver_flags(port: u16, options: &Options) -> Vec<String> {
    let mut flags = vec![format!("--secure-port={port}"), format!("--etcd-servers={ETCD}")];
    let fixed = [
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        "--tls-cert-file=tls.crt",
        "--tls-private-key-file=tls.key",
        "--token-auth-file=tokens.csv",
        "--authorization-mode=RBAC",
        "--service-account-key-file=accounts.pub",
        "--service-account-signing-key-file=accounts.key",
        "--service-account-issuer=https://kubernetes.default.svc",
        "--service-cluster-ip-range=10.96.0.0/16",
        "--allow-privileged",
    ];
    flags.extend(fixed.map(String::from));
    if options.audit {
        let never_rotated = "--audit-log-maxsize=1000000";
        flags.extend(
            ["--audit-policy-file=audit-policy.json", "--audit-log-path=audit.log", never_rotated].map(String::from),
        );
    }
    flags.extend(options.admission_plugins.iter().map(|plugin| format!("--enable-admission-plugins={plugin}")));
    flags.extend(options.apiserver_flags.iter().cloned());
    flags
}

fn audit_policy(users: &[User]) -> String {
    let names: Vec<_> = users.iter().map(|user| &user.name).collect();
    let rules = [json!({"level": "Metadata", "users": names, "omitStages": ["ResponseStarted"]})];
    json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules}).to_string()
}

async fn ready(kubeconfig: PathBuf, mut processes: [&mut Process; 2]) -> anyhow::Result<Cluster> {
    let connection = Connection { kubeconfig: Some(kubeconfig), context: None };
    let deadline = Instant::now() + START_DEADLINE;
    loop {
        tokio::time::sleep(POLL).await;
        processes.iter_mut().try_for_each(|process| process.check())?;
        let attempt = async {
            let cluster = Cluster::connect(&connection).await?;
            cluster.check_ready().await?;
            cluster.get(&Kind::namespace(), &Name::new("", "default")).await?.context("it has no default namespace")?;
            anyhow::Ok(cluster)
        };
        match attempt.await {
            Err(_) if Instant::now() < deadline => {}
            outcome => return outcome.context("the local API server did not become ready"),
        }
    }
}

struct Launcher {
    guardian: Guardian,
    binaries: Option<PathBuf>,
}

impl Launcher {
    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> anyhow::Result<PathBuf> {
        let path = self.guardian.folder().join(name);
        fs::write(&path, content).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }

    fn run(&self, name: &'static str, flags: &[String]) -> anyhow::Result<Process> {
        let program = match &self.binaries {
            Some(folder) => std::path::absolute(folder.join(name))?,
            None => name.into(),
        };
        let log = self.guardian.folder().join(format!("{name}.log"));
        let output = File::create(&log)?;
        let mut command = Command::new(&program);
        // etcd takes flags from the environment, too.
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.args(flags).current_dir(self.guardian.folder()).stdout(output.try_clone()?).stderr(output);
        let child = self.guardian.spawn(&mut command).map_err(|error| {
            anyhow!(
                "cannot run {}: {error}. A local cluster needs etcd, kube-apiserver and kube-controller-manager, \
                 which conda-forge has as `etcd` and `kubernetes-server`",
                program.display()
            )
        })?;
        Ok(Process { name, child, log })
    }
}

struct Process {
    name: &'static str,
    child: Child,
    log: PathBuf,
}

impl Process {
    fn check(&mut self) -> anyhow::Result<()> {
        match self.child.try_wait()? {
            Some(status) => bail!("{} ended with {status}. Its last words:\n{}", self.name, last_lines(&self.log)),
            None => Ok(()),
        }
    }
}

fn last_lines(log: &Path) -> String {
    let text = fs::read_to_string(log).unwrap_or_default();
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(10)..].join("\n")
}

impl Drop for Process {
    fn drop(&mut self) {
        // Nothing here is worth a graceful stop.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
