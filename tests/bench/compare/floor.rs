//! Bare clients that know every parent beforehand, and send only the four writes that each needs.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::try_join_all;
use futures::{StreamExt as _, TryStreamExt as _, stream};
use offshoot::cluster::{Cluster, Mandate, Part, Query, WatchEvent, Writer};
use offshoot::object::mark::{self, Digest, Owner};
use offshoot::object::{Kind, LabelSelector, Object, ResourceVersion, Selection};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::contender::Contender;
use crate::figures::{Measure, Record};
use crate::meter::Meter;
use crate::running::settle_server;
use crate::stage::{NAMESPACE, Stage, child_kinds, everything, webapps};

const TURNS: usize = 20;

pub async fn best_concurrency(crd: &Value) -> anyhow::Result<usize> {
    let mut best = (f64::INFINITY, 0);
    for concurrency in [8, 16, 32, 64] {
        let mut record = |measure, seconds| {
            if measure == Measure::ColdTime {
                eprintln!("the floor takes {seconds:.2} s with {concurrency} requests at a time");
                best = if seconds < best.0 { (seconds, concurrency) } else { best };
            }
        };
        run(&Stage::set(crd, 1000).await?, Contender::Floor, concurrency, &mut record).await?;
    }
    Ok(best.1)
}

pub async fn run(stage: &Stage, contender: Contender, concurrency: usize, record: Record<'_>) -> anyhow::Result<()> {
    tokio::select! {
        failed = follow_all(&stage.cluster), if contender == Contender::SameRequests => failed,
        done = cold_start(stage, contender, concurrency, record) => done,
    }
}

/// What a restart cannot do without.
pub async fn time_lists(stage: &Stage, record: Record<'_>) -> anyhow::Result<()> {
    record(Measure::ListTime, list_all(stage, "limit=500").await?);
    record(Measure::CachedListTime, list_all(stage, "resourceVersion=0").await?);
    Ok(())
}

/// Both bare clients take turns on one control plane, so that a change in the machine's speed meets them alike.
pub async fn take_turns(stage: &Stage, concurrency: usize, record: Record<'_>) -> anyhow::Result<()> {
    let turns = async {
        let apps = stage.observe().await?.webapps();
        let (mut plain, mut same) = (Duration::ZERO, Duration::ZERO);
        settle_server(stage).await;
        for (turn, apps) in apps.chunks(apps.len().div_ceil(TURNS).max(1)).enumerate() {
            // Two turns each but for the first, as every Service makes the next one slower.
            let (contender, total) = if turn.div_ceil(2) % 2 == 0 {
                (Contender::Floor, &mut plain)
            } else {
                (Contender::SameRequests, &mut same)
            };
            let (work, started) = (prepare(contender, apps), Instant::now());
            send(stage, contender, concurrency, &work).await?;
            *total += started.elapsed();
        }
        record(Measure::ColdTimeInTurns, same.div_duration_f64(plain));
        Ok(())
    };
    tokio::select! {
        failed = follow_all(&stage.cluster) => failed,
        done = turns => done,
    }
}

async fn cold_start(stage: &Stage, contender: Contender, concurrency: usize, record: Record<'_>) -> anyhow::Result<()> {
    let observer = stage.observe().await?;
    let work = prepare(contender, &observer.webapps());
    let (mut own, mut server) = (Meter::new([std::process::id()]), stage.server_meter());
    settle_server(stage).await;
    let (started, own_before, server_before) = (Instant::now(), own.cpu(), server.cpu());
    send(stage, contender, concurrency, &work).await?;
    observer.converged(stage.size).await?;
    record(Measure::ColdTime, started.elapsed().as_secs_f64());
    record(Measure::ColdCpu, (own.cpu() - own_before).as_secs_f64());
    record(Measure::ColdServerCpu, (server.cpu() - server_before).as_secs_f64());
    Ok(())
}

type Work = ([Value; 3], Arc<Object>);

fn prepare(contender: Contender, apps: &[Arc<Object>]) -> Vec<Work> {
    let bodies = if contender == Contender::Floor { children } else { marked_children };
    apps.iter().map(|app| (bodies(app), app.clone())).collect()
}

async fn send(stage: &Stage, contender: Contender, concurrency: usize, work: &[Work]) -> anyhow::Result<()> {
    let serve = async |(children, app): &Work| {
        for (kind, body) in child_kinds().iter().zip(children) {
            match contender {
                Contender::Floor => stage.writer.create(kind, Some(NAMESPACE), body).await?,
                _ => stage.writer.apply(kind, app.name(), body).await?,
            };
        }
        write_status(&stage.writer, app).await
    };
    stream::iter(work).map(serve).buffer_unordered(concurrency).try_collect().await
}

async fn write_status(writer: &Writer, app: &Object) -> anyhow::Result<()> {
    let synced = json!({
        "type": "Synced", "status": "True", "reason": "Synced", "message": "",
        "observedGeneration": app.generation(), "lastTransitionTime": "2020-01-01T00:00:00Z",
    });
    let status =
        json!({"status": {"observedGeneration": app.generation(), "readyReplicas": 0, "conditions": [synced]}});
    Ok(writer.patch(&webapps(), app.name(), Part::Status, &status).await.map(drop)?)
}

/// What a controller must watch.
fn watched() -> impl Iterator<Item = Query> {
    let labels = LabelSelector::equals(mark::INSTANCE_LABEL, "default");
    let children = child_kinds().map(|kind| Selection { labels: labels.clone(), ..Selection::all(kind) });
    children.into_iter().map(|selection| Query { selection, namespace: None }).chain([everything(webapps())])
}

/// Keeps nothing. Once every kind is listed, it answers each edit of a WebApp with its two writes.
/// Ends only with an error.
pub async fn follow_all(cluster: &Cluster) -> anyhow::Result<()> {
    let writer = Writer::new(cluster, &Mandate::forever(), "bench");
    let is_edited = |query: &Query, app: &Object| {
        query.selection.kind == webapps()
            && app.generation() > 1
            && app.status()["observedGeneration"] != app.generation()
    };
    let answer = async |app: &Object| {
        let ([.., deployments], [.., deployment]) = (child_kinds(), marked_children(app));
        writer.apply(&deployments, app.name(), &deployment).await?;
        write_status(&writer, app).await
    };
    let list = async |query: Query| {
        let mut edited = Vec::new();
        let keep = |page: Vec<Object>| edited.extend(page.into_iter().filter(|app| is_edited(&query, app)));
        anyhow::Ok((cluster.list(&query, keep).await?, edited, query))
    };
    let follow = async |(mut position, edited, query): (ResourceVersion, Vec<Object>, Query)| -> anyhow::Result<()> {
        try_join_all(edited.iter().map(answer)).await?;
        loop {
            let mut events = cluster.watch(&query, &position).await?;
            while let Some(event) = events.next().await? {
                match event {
                    WatchEvent::Bookmark(version) => position = version,
                    WatchEvent::Present(app) | WatchEvent::Gone(app) => {
                        position = app.version().clone();
                        if is_edited(&query, &app) {
                            answer(&app).await?;
                        }
                    }
                }
            }
        }
    };
    let listed = try_join_all(watched().map(list)).await?;
    try_join_all(listed.into_iter().map(follow)).await.map(drop)
}

/// The seconds that it takes to receive all parents and children as JSON, the four kinds side by side.
async fn list_all(stage: &Stage, parameter: &str) -> anyhow::Result<f64> {
    #[derive(Deserialize)]
    struct Page {
        metadata: Position,
    }
    #[derive(Deserialize)]
    struct Position {
        r#continue: Option<String>,
    }
    let list = async |query: Query| {
        let mut next = Some(String::new());
        while let Some(token) = next {
            let page: Page = stage.cluster.get_path(&format!("{}{parameter}&continue={token}", query.url())).await?;
            next = page.metadata.r#continue.filter(|token| !token.is_empty());
        }
        anyhow::Ok(())
    };
    settle_server(stage).await;
    let started = Instant::now();
    try_join_all(watched().map(list)).await?;
    Ok(started.elapsed().as_secs_f64())
}

fn marked_children(app: &Object) -> [Value; 3] {
    let (owner, mut bodies) = (Owner::new(&"webapp".into(), &webapps(), app), children(app));
    let mark = |(kind, body): (&Kind, &mut Value)| {
        body["metadata"]["annotations"] = json!({
            mark::HASH: Digest::of_json(body),
            mark::MARK: owner.mark_annotation(kind, app.name()),
            mark::PARENT: owner.parent_annotation(),
        });
        body["metadata"]["labels"][mark::PLUGIN_LABEL] = "webapp".into();
        body["metadata"]["labels"][mark::INSTANCE_LABEL] = "default".into();
    };
    child_kinds().iter().zip(&mut bodies).for_each(mark);
    bodies
}

/// In the order of [`child_kinds`].
fn children(app: &Object) -> [Value; 3] {
    let (name, spec) = (&app.name().name, &app.value()["spec"]);
    let labels = json!({"app.kubernetes.io/name": "webapp", "app.kubernetes.io/instance": name});
    let owner = json!({
        "apiVersion": webapps().api_version(), "kind": "WebApp", "name": name, "uid": app.uid(),
        "controller": true, "blockOwnerDeletion": true,
    });
    let metadata = json!({"name": name, "labels": labels, "ownerReferences": [owner]});
    let container = json!({
        "name": "app", "image": spec["image"], "ports": [{"containerPort": spec["port"]}],
        "envFrom": [{"configMapRef": {"name": name}}],
    });
    let template = json!({
        "metadata": {"labels": labels, "annotations": {"checksum/config": Digest::of_json(&spec["config"]).to_string()[..16]}},
        "spec": {"containers": [container]},
    });
    let service = json!({"selector": labels, "ports": [{"port": spec["port"]}]});
    let deployment = json!({"replicas": spec["replicas"], "selector": {"matchLabels": labels}, "template": template});
    [
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": spec["config"]}),
        json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": service}),
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": deployment}),
    ]
}
