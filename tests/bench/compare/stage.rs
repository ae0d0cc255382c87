//! A fresh control plane with its WebApps, and the observer's view of it.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context as _, ensure};
use futures::{StreamExt as _, TryStreamExt as _, stream};
use offshoot::cache::{Cache, Query, Subscription};
use offshoot::cluster::{Cluster, Connection, Mandate, Part, Writer};
use offshoot::controller::Release;
use offshoot::local::{ControlPlane, Options};
use offshoot::object::{Kind, Name, Object, Selection};
use offshoot::sandbox::Sandbox;
use offshoot::settings::Settings;
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::meter::Meter;

pub const NAMESPACE: &str = "default";
const DEADLINE: Duration = Duration::from_secs(1800);

pub fn webapps() -> Kind {
    Kind::namespaced("examples.offshoot.dev/v1", "WebApp", "webapps")
}

pub fn child_kinds() -> [Kind; 3] {
    [
        Kind::namespaced("v1", "ConfigMap", "configmaps"),
        Kind::namespaced("v1", "Service", "services"),
        Kind::namespaced("apps/v1", "Deployment", "deployments"),
    ]
}

pub fn name(index: usize) -> Name {
    Name::new(NAMESPACE, &format!("app-{index:05}"))
}

/// Fills Offshoot's cache of compiled plugins.
pub fn compile_plugin(work: &Path, offshoot: &Path) -> anyhow::Result<Arc<Release>> {
    let (sandbox, settings) =
        (Sandbox::new(Some(work.join("compiled")))?.with_compiler(offshoot.into()), Settings::default());
    let program = sandbox.load(&std::fs::read(work.join("plugins/webapp.wasm"))?, &settings.limits)?;
    Ok(Arc::new(Release::load(program, settings)?))
}

/// What the contender has asked of the server, on parents and children.
#[derive(Clone, Copy, Default)]
pub struct Requests {
    pub writes: f64,
    pub gets: f64,
    /// Of the WebApps, then of each of [`child_kinds`].
    pub lists: [f64; 4],
}

pub struct Stage {
    pub plane: ControlPlane,
    pub cluster: Cluster,
    pub writer: Writer,
    pub size: usize,
}

/// For each WebApp whose status has caught up, the generation and when we heard of it.
pub struct Observer {
    served: watch::Receiver<HashMap<Name, (i64, Instant)>>,
    subscription: Subscription,
}

impl Stage {
    pub async fn set(crd: &Value, size: usize) -> anyhow::Result<Self> {
        let plane = ControlPlane::start(&Options::default()).await?;
        let cluster = Cluster::connect(&Connection { kubeconfig: Some(plane.kubeconfig()), context: None }).await?;
        let writer = Writer::new(&cluster, &Mandate::forever(), "bench");
        let crds =
            Kind::cluster_scoped("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions");
        writer.create(&crds, None, crd).await?;
        while cluster.discover(&webapps()).await?.is_none() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        let create = async |index| {
            let spec =
                json!({"image": "app:1", "replicas": 2, "config": {"MODE": "live", "INDEX": format!("{index}")}});
            let kind = webapps();
            let body = json!({"apiVersion": kind.api_version(), "kind": kind.name, "metadata": {"name": name(index).name}, "spec": spec});
            writer.create(&kind, Some(NAMESPACE), &body).await.map(drop)
        };
        stream::iter(0..size).map(create).buffer_unordered(32).try_collect::<()>().await?;
        Ok(Self { plane, cluster, writer, size })
    }

    /// Different parents in a random order, the same for every contender. They repeat if there are too few.
    pub fn spread(&self, count: usize, seed: u64) -> impl Iterator<Item = usize> + use<> {
        let mut indexes: Vec<usize> = (0..self.size).collect();
        fastrand::Rng::with_seed(seed).shuffle(&mut indexes);
        indexes.into_iter().cycle().take(count)
    }

    pub fn server_meter(&self) -> Meter {
        Meter::new(self.plane.process_ids())
    }

    pub async fn observe(&self) -> anyhow::Result<Observer> {
        let (sender, served) = watch::channel(HashMap::new());
        let listener = Arc::new(move |change: &offshoot::cache::Change| {
            if let Some(app) =
                change.after.as_ref().filter(|app| app.status()["observedGeneration"] == app.generation())
            {
                sender.send_modify(|served| {
                    if served.get(app.name()).is_none_or(|(generation, _)| *generation != app.generation()) {
                        served.insert(app.name().clone(), (app.generation(), Instant::now()));
                    }
                });
            }
        });
        let subscription = Cache::new(self.cluster.clone()).subscribe(everything(webapps()), listener);
        subscription.state().wait_for(|state| *state == offshoot::cache::State::Live).await?;
        Ok(Observer { served, subscription })
    }

    /// Changes a WebApp's image, and returns when that was asked for and when its status followed.
    pub async fn edit(&self, observer: &Observer, index: usize) -> anyhow::Result<(Instant, Instant)> {
        let (name, asked) = (name(index), Instant::now());
        let patch = json!({"spec": {"image": format!("app:{}", fastrand::u32(2..))}});
        let generation = self.writer.patch(&webapps(), &name, Part::Main, &patch).await?.generation();
        let mut served = observer.served.clone();
        let followed = served.wait_for(|served| served.get(&name).is_some_and(|(seen, _)| *seen >= generation));
        let answered = tokio::time::timeout(DEADLINE, followed).await.context("an edit was never served")??[&name].1;
        Ok((asked, answered))
    }

    /// From the server's own counters. The observer writes only to WebApps and to Deployments' status.
    pub fn requests(&self) -> anyhow::Result<Requests> {
        let mut kubectl = Command::new("kubectl");
        let output =
            kubectl.args(["get", "--raw", "/metrics", "--kubeconfig"]).arg(self.plane.kubeconfig()).output()?;
        ensure!(output.status.success(), "cannot read the server's metrics");
        let mut requests = Requests::default();
        for line in str::from_utf8(&output.stdout)?.lines().filter(|line| line.starts_with("apiserver_request_total{"))
        {
            let label =
                |name: &str| line.split_once(&format!(",{name}=\"")).and_then(|(_, rest)| rest.split('"').next());
            let count: f64 = line.rsplit(' ').next().unwrap_or_default().parse()?;
            let theirs = matches!(
                (label("resource"), label("subresource")),
                (Some("configmaps" | "services" | "deployments"), Some("")) | (Some("webapps"), Some("status"))
            );
            match label("verb") {
                Some("GET") if theirs || label("resource") == Some("webapps") => requests.gets += count,
                Some("POST" | "PUT" | "PATCH" | "APPLY" | "DELETE") if theirs => requests.writes += count,
                Some("LIST") => {
                    let kinds = [webapps()].into_iter().chain(child_kinds());
                    let listed =
                        kinds.zip(&mut requests.lists).filter(|(kind, _)| label("resource") == Some(&kind.plural));
                    listed.for_each(|(_, lists)| *lists += count);
                }
                _ => {}
            }
        }
        Ok(requests)
    }

    /// Every WebApp has its three children, as its spec says, and a status that has caught up.
    pub async fn check_end_state(&self) -> anyhow::Result<()> {
        let apps = self.list(webapps()).await?;
        ensure!(apps.len() == self.size, "there are {} WebApps", apps.len());
        let specs: HashMap<_, _> =
            apps.iter().map(|app| (app.uid(), (app.name(), app.value()["spec"].take()))).collect();
        for app in &apps {
            let status = app.status();
            let synced =
                status["observedGeneration"] == app.generation() && status["conditions"][0]["status"] == "True";
            ensure!(synced && status["readyReplicas"] == 0, "{} has the status {status}", app.name());
        }
        for kind in child_kinds() {
            let mut right = HashSet::new();
            for child in self.list(kind.clone()).await? {
                let owner = child.metadata().controller().and_then(|owner| specs.get(&owner.uid));
                let Some((name, spec)) = owner.filter(|(name, _)| *name == child.name()) else { continue };
                let body = child.value();
                let as_specified = match &*kind.name {
                    "ConfigMap" => body["data"] == spec["config"],
                    "Service" => body["spec"]["ports"][0]["port"] == spec["port"],
                    _ => body["spec"]["template"]["spec"]["containers"][0]["image"] == spec["image"],
                };
                right.extend(as_specified.then_some(*name));
            }
            ensure!(right.len() == self.size, "only {} of the {kind}s are right", right.len());
        }
        Ok(())
    }

    async fn list(&self, kind: Kind) -> anyhow::Result<Vec<Object>> {
        let mut objects = Vec::new();
        self.cluster.list(&everything(kind), |page| objects.extend(page)).await?;
        Ok(objects)
    }
}

impl Observer {
    pub fn webapps(&self) -> Vec<Arc<Object>> {
        self.subscription.list(None, &Default::default())
    }

    pub async fn converged(&self, size: usize) -> anyhow::Result<()> {
        let mut served = self.served.clone();
        let all = tokio::time::timeout(DEADLINE, served.wait_for(|served| served.len() == size)).await;
        Ok(all.context("the WebApps never converged")?.map(drop)?)
    }
}

pub fn everything(kind: Kind) -> Query {
    Query { selection: Selection::all(kind), namespace: None }
}
