//! Bare clients that answer each edit of a WebApp with its two writes. They keep only the Deployments,
//! whose versions guard those.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Context as _;
use futures::future::try_join_all;
use offshoot::cluster::{Cluster, Mandate, Part, Query, WatchEvent, Writer};
use offshoot::controller::Release;
use offshoot::object::{LabelSelector, Object, ResourceVersion, Selection, mark};
use offshoot::plan::guarded;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::bare_call::call;
use crate::bodies::{add_marks, children, status};
use crate::figures::{Measure, Record};
use crate::running::settle_server;
use crate::stage::{Stage, child_kinds, everything, webapps};

/// What a controller must watch.
fn watched() -> impl Iterator<Item = Query> {
    let labels = LabelSelector::equals(mark::INSTANCE_LABEL, "default");
    let children = child_kinds().map(|kind| Selection { labels: labels.clone(), ..Selection::all(kind) });
    children.into_iter().map(|selection| Query { selection, namespace: None }).chain([everything(webapps())])
}

/// Lists every kind first. The Deployment comes from the plugin, if there is one. Ends only with an error.
pub async fn follow_all(cluster: &Cluster, plugin: Option<Arc<Release>>) -> anyhow::Result<()> {
    let writer = Writer::new(cluster, &Mandate::forever(), "bench");
    let ([.., deployments], known) = (child_kinds(), RefCell::new(HashMap::new()));
    // Returns it if it is an edited WebApp.
    let see = |query: &Query, object: Object| {
        if query.selection.kind == deployments {
            known.borrow_mut().insert(object.name().clone(), object);
            return None;
        }
        let may_be_edited = query.selection.kind == webapps() && object.generation() > 1;
        (may_be_edited && object.status()["observedGeneration"] != object.generation()).then(|| Arc::new(object))
    };
    let answer = async |app: Arc<Object>| {
        let mut body = match &plugin {
            Some(release) => ask_for_deployment(release.clone(), app.clone()).await?,
            None => children(&app)[2].take(),
        };
        add_marks(&app, &deployments, &mut body);
        let body = guarded(body, known.borrow().get(app.name()).context("an edited WebApp has no Deployment")?);
        writer.apply(&deployments, app.name(), &body).await?;
        anyhow::Ok(writer.patch(&webapps(), app.name(), Part::Status, &guarded(status(&app), &app)).await?)
    };
    let list = async |query: Query| {
        let mut edited = Vec::new();
        let keep = |page: Vec<Object>| edited.extend(page.into_iter().filter_map(|object| see(&query, object)));
        anyhow::Ok((cluster.list(&query, keep).await?, edited, query))
    };
    let follow = async |(mut position, edited, query): (ResourceVersion, Vec<_>, Query)| -> anyhow::Result<()> {
        try_join_all(edited.into_iter().map(answer)).await?;
        loop {
            let mut events = cluster.watch(&query, &position).await?;
            while let Some(event) = events.next(|_, _| false).await? {
                match event {
                    WatchEvent::Echo(version) | WatchEvent::Bookmark(version) => position = version,
                    WatchEvent::Present(object) | WatchEvent::Gone(object) => {
                        position = object.version().clone();
                        if let Some(app) = see(&query, object) {
                            answer(app).await?;
                        }
                    }
                }
            }
        }
    };
    let listed = try_join_all(watched().map(list)).await?;
    try_join_all(listed.into_iter().map(follow)).await.map(drop)
}

/// The least that a sandbox needs: a fresh instance, on a thread where a stuck call delays nothing else.
async fn ask_for_deployment(release: Arc<Release>, app: Arc<Object>) -> anyhow::Result<Value> {
    let desired = tokio::task::spawn_blocking(move || call(&release, &app)).await??;
    let mut bodies = desired.children.into_iter().map(|child| child.body);
    bodies.find(|body| body["kind"] == "Deployment").context("the plugin returned no Deployment")
}

/// What no restart can do without: receiving all parents and children, here from the server's watch cache.
pub async fn time_stale_lists(stage: &Stage, record: Record<'_>) -> anyhow::Result<()> {
    let list = async |query: Query| stage.cluster.get_path::<IgnoredAny>(&(query.url() + "resourceVersion=0")).await;
    settle_server(stage).await;
    let started = Instant::now();
    try_join_all(watched().map(list)).await?;
    record(Measure::CachedListTime, started.elapsed().as_secs_f64());
    Ok(())
}
