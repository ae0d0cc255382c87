//! `offshoot disown`: takes marks and finalizers off objects, and deletes only the host's own records.
//!
//! Children come first. A parent that is being deleted goes with its last finalizer, and the
//! garbage collector would then take every child that still refers to it.

use std::collections::HashSet;
use std::io;
use std::process::ExitCode;

use anyhow::{Context as _, anyhow, bail, ensure};
use futures::{StreamExt as _, stream};
use serde_json::{Map, Value, json};

use super::ConnectionArgs;
use super::output::{BAD, NOTABLE, PLAIN, Page, Progress, counted, tell};
use super::scope::{HostNamespaceArgs, InstanceArgs, label};
use crate::cluster::{ApiError, Cluster, Mandate, Part, Query, Writer};
use crate::leader::{lease_kind, lease_name};
use crate::object::{Key, Kind, LabelSelector, Name, Object, Selection, Text, Uid, mark};
use crate::plan::guarded;
use crate::preview::{self, Catalogue, REQUESTS_AT_ONCE, Record};
use crate::records::document_kind;

const MOST_TRIES: usize = 5;

/// Take a removed plugin's finalizers and marks off its parents and children, and delete nothing
#[derive(clap::Args)]
#[command(after_help = "Examples:
  offshoot disown webapp
  offshoot disown webapp -n shop --keep-owner-references --yes
  offshoot disown --finalizer example.com/cleanup --kind webapps")]
pub struct Args {
    /// The plugin's name
    #[arg(required_unless_present = "finalizer", value_parser = label)]
    plugin: Option<Text>,

    /// Remove this finalizer of a retired operator instead
    #[arg(long, value_name = "NAME", conflicts_with_all = ["plugin", "keep_owner_references", "force"])]
    finalizer: Option<String>,

    /// Look only at this kind; repeatable [default: the plugin's kinds if they are on record, or all]
    #[arg(long, value_name = "KIND", value_delimiter = ',')]
    kind: Vec<String>,

    /// Only the parents in this namespace, with their children [default: all namespaces]
    #[arg(long, short, value_name = "NAME", value_parser = label)]
    namespace: Option<Text>,

    /// Leave children owned by their parents, for an operator that takes them back
    #[arg(long)]
    keep_owner_references: bool,

    /// Only list what would be done
    #[arg(long)]
    dry_run: bool,

    /// Do not ask
    #[arg(long, short)]
    yes: bool,

    /// Go on although the plugin's record says that it runs
    #[arg(long)]
    force: bool,

    #[command(flatten)]
    instance: InstanceArgs,

    #[command(flatten)]
    host: HostNamespaceArgs,

    #[command(flatten)]
    connection: ConnectionArgs,
}

struct Found {
    kind: Kind,
    object: Object,
}

/// What to take off an object.
#[derive(Clone, Copy)]
enum Removal<'a> {
    Marks {
        plugin: &'a str,
        owner_reference: bool,
    },
    Finalizer(&'a str),
    /// The record of an HTTP document goes whole, or a later host would sweep the document.
    Record,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let finalizer =
            self.finalizer.clone().unwrap_or_else(|| mark::finalizer(self.plugin.as_deref().unwrap_or_default()));
        check_is_removable(&finalizer, self.plugin.is_some())?;
        let cluster = self.connection.connect().await?;
        let mut records = Vec::new();
        if let Some(plugin) = &self.plugin {
            records =
                preview::records(&cluster, plugin, &self.instance.name, self.host.host_namespace.as_ref()).await?;
            self.check_is_stopped(&cluster, &records).await?;
        }
        let (mut found, complete) = self.find(&cluster, &records, &finalizer).await?;
        found.sort_by_cached_key(|it| Key::new(&it.kind, it.object.name()));

        let plugin = self.plugin.as_deref().unwrap_or_default();
        let claimed = found
            .iter()
            .filter_map(|it| Some((it, &it.object.claim()?.owner)))
            .filter(|(_, owner)| *owner.plugin == *plugin);
        let (ours, theirs): (Vec<_>, Vec<_>) = claimed.partition(|(it, _)| {
            it.object.labels().get(mark::INSTANCE_LABEL).is_none_or(|it| *it == self.instance.name)
        });
        // The finalizer does not name its instance, but the children do.
        let elsewhere: HashSet<&Uid> = theirs.iter().map(|(_, owner)| &owner.parent_uid).collect();
        let within = |name: &Name| self.namespace.as_ref().is_none_or(|namespace| name.namespace == *namespace);
        let holding = found.iter().filter(|it| it.object.has_finalizer(&finalizer));
        let holding = holding.filter(|it| within(it.object.name()) && !elsewhere.contains(it.object.uid()));
        // Such a parent would take along the children that the search has missed.
        let (stuck, parents): (Vec<_>, Vec<_>) =
            holding.partition(|it| self.plugin.is_some() && !complete && it.object.is_terminating());
        let leaving: HashSet<&Uid> =
            parents.iter().filter(|it| it.object.is_terminating()).map(|it| it.object.uid()).collect();
        let children = ours.iter().filter(|(_, owner)| within(&owner.parent)).map(|(child, owner)| {
            let owner_reference = !self.keep_owner_references || leaving.contains(&owner.parent_uid);
            (
                *child,
                if child.kind == document_kind() {
                    Removal::Record
                } else {
                    Removal::Marks { plugin, owner_reference }
                },
            )
        });
        let rounds =
            [children.collect::<Vec<_>>(), parents.iter().map(|it| (*it, Removal::Finalizer(&finalizer))).collect()];

        let (mut page, total) = (Page::default(), rounds.iter().map(Vec::len).sum());
        rounds.iter().flatten().for_each(|(found, removal)| describe(&mut page, found, *removal));
        if !theirs.is_empty() {
            page.add(
                "",
                NOTABLE,
                format!("Left alone: {} of other instances. See --instance.", counted(theirs.len(), "object")),
            );
        }
        for Found { kind, object } in stuck {
            let why = "it is being deleted, and would take along its children of kinds that were not searched";
            let remedy = "Run again without --kind, when the server can name all its kinds";
            page.add("", NOTABLE, format!("Left alone: {}, as {why}. {remedy}.", Key::new(kind, object.name())));
        }
        if total == 0 {
            page.add("", PLAIN, "Nothing to do.");
        }
        let printed = page.print();
        if total == 0 || self.dry_run {
            return Ok(printed.map(|()| ExitCode::SUCCESS)?);
        }
        // Not the quiet exit of a closed pipe, which would pass for success.
        printed.map_err(|error| anyhow!("nothing was changed, as the list could not be shown: {error}"))?;
        ensure!(self.yes || confirmed(total)?, "nothing was changed: answer y, or pass --yes");
        carry_out(&cluster, &rounds, total).await?;
        tell(&format!("Changed {}.\n", counted(total, "object")));
        Ok(ExitCode::SUCCESS)
    }

    /// A running host would find its children in someone else's hands, and put the finalizers back.
    async fn check_is_stopped(&self, cluster: &Cluster, records: &[Record]) -> anyhow::Result<()> {
        for Record { name, .. } in records.iter().filter(|record| record.status.running && !self.force && !self.dry_run)
        {
            let lease = cluster.get(&lease_kind(), &Name::new(&name.namespace, &lease_name(&self.instance.name))).await;
            let is_free = |lease: Object| lease.value()["spec"]["holderIdentity"].as_str().is_none_or(str::is_empty);
            let remedy = "remove its file from the host first or, if the host has gone, pass --force";
            ensure!(lease.ok().flatten().is_some_and(is_free), "the Plugin {name} says that it is running: {remedy}");
        }
        Ok(())
    }

    /// The metadata of each object that has a mark or the finalizer, and whether every kind of child was searched.
    async fn find(&self, cluster: &Cluster, records: &[Record], finalizer: &str) -> anyhow::Result<(Vec<Found>, bool)> {
        let catalogue = Catalogue::read(cluster).await.context("cannot list the server's kinds")?;
        let mut named = self
            .kind
            .iter()
            .map(|name| Ok(catalogue.named(name)?.swap_remove(0)))
            .collect::<anyhow::Result<Vec<_>>>()?;
        let parent_kinds: Vec<_> =
            records.iter().filter_map(|it| Some(it.spec.accepted.as_ref()?.parent.clone())).collect();
        let recorded: Vec<_> = records.iter().flat_map(|record| &record.spec.kinds).chain(&parent_kinds).collect();
        if named.is_empty() {
            named.extend(recorded.iter().copied().cloned());
        }
        let is_among = |kind: &Kind, kinds: &[Kind]| kinds.iter().any(|it| it.is(&kind.group, &kind.name));
        let is_searched =
            |kind: &&Kind| is_among(kind, &named) && !catalogue.unread.iter().any(|it| *it == *kind.group);
        let complete = match recorded.is_empty() {
            true => named.is_empty() && catalogue.unread.is_empty(),
            false => recorded.iter().all(is_searched),
        };
        let served = catalogue
            .resources
            .iter()
            .filter(|it| ["list", "patch"].iter().all(|verb| it.verbs.iter().any(|it| it == verb)));
        let kinds = served.map(|it| &it.kind).filter(|kind| match named.is_empty() {
            true => &*kind.name != "Event",
            false => is_among(kind, &named),
        });
        let list = async |kind: &Kind| {
            let only_children = !parent_kinds.is_empty() && !is_among(kind, &parent_kinds);
            let mut labels =
                self.plugin.iter().filter(|_| only_children).map(|it| LabelSelector::equals(mark::PLUGIN_LABEL, it));
            let selection =
                Selection { labels: labels.next_back().unwrap_or_default(), ..Selection::all(kind.clone()) };
            let mut found = Vec::new();
            let mut keep = |page: Vec<Object>| {
                let marked = page.into_iter().filter(|it| it.claim().is_some() || it.has_finalizer(finalizer));
                found.extend(marked.map(|object| Found { kind: kind.clone(), object }));
            };
            // Children may be in other namespaces than their parents, which not everyone may look into.
            let mut query = Query { selection, namespace: None };
            let mut listed = cluster.list_metadata(&query, &mut keep).await;
            if listed.as_ref().is_err_and(|error| error.is(403)) && self.namespace.is_some() && kind.namespaced {
                // The records of documents are beside the `Plugin`, wherever their parents are.
                let hosts = records.first().map(|it| &it.name.namespace).or(self.host.host_namespace.as_ref());
                query.namespace = hosts.filter(|_| *kind == document_kind()).or(self.namespace.as_ref()).cloned();
                listed = cluster.list_metadata(&query, &mut keep).await;
            }
            listed.map(|()| found).with_context(|| format!("cannot list {kind} (--kind narrows the search)"))
        };
        let lists: Vec<_> = stream::iter(kinds).map(list).buffered(REQUESTS_AT_ONCE).collect().await;
        Ok((lists.into_iter().collect::<anyhow::Result<Vec<_>>>()?.into_iter().flatten().collect(), complete))
    }
}

fn check_is_removable(finalizer: &str, of_plugin: bool) -> anyhow::Result<()> {
    let domain = format!(".{}", finalizer.split('/').next().unwrap_or_default());
    let is_built_in = matches!(finalizer, "orphan" | "foregroundDeletion" | "kubernetes")
        || domain.ends_with(".kubernetes.io")
        || domain.ends_with(".k8s.io");
    ensure!(!is_built_in, "the finalizer {finalizer:?} belongs to Kubernetes, which removes it itself");
    match finalizer.strip_prefix(mark::PREFIX).filter(|_| !of_plugin) {
        Some(plugin) => {
            bail!("{finalizer:?} is a plugin's finalizer: run `offshoot disown {plugin}`, which spares its children")
        }
        None => Ok(()),
    }
}

fn describe(page: &mut Page, Found { kind, object }: &Found, removal: Removal<'_>) {
    let key = Key::new(kind, object.name());
    match removal {
        Removal::Marks { owner_reference: true, .. }
            if object.claim().is_some_and(|claim| claim.reference.is_some()) =>
        {
            page.add("", PLAIN, format!("{key}: remove the marks and the owner reference"));
        }
        Removal::Marks { .. } => page.add("", PLAIN, format!("{key}: remove the marks")),
        Removal::Record => page.add("", PLAIN, format!("{key}: delete this record, and leave its document")),
        Removal::Finalizer(name) if object.is_terminating() => {
            page.add("", BAD, format!("{key}: remove the finalizer {name}, which lets its pending deletion finish"));
        }
        Removal::Finalizer(name) => page.add("", PLAIN, format!("{key}: remove the finalizer {name}")),
    }
}

fn confirmed(total: usize) -> io::Result<bool> {
    tell(&format!("Change {}? [y/N] ", counted(total, "object")));
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(["y", "yes"].contains(&answer.trim().to_ascii_lowercase().as_str()))
}

async fn carry_out(cluster: &Cluster, rounds: &[Vec<(&Found, Removal<'_>)>], total: usize) -> anyhow::Result<()> {
    let (writer, mut progress) =
        (Writer::new(cluster, &Mandate::forever(), "offshoot"), Progress::new("Disowning", total));
    for round in rounds {
        let removals = round.iter().map(async |(found, removal)| {
            let failed = |error| format!("cannot change {}: {error}", Key::new(&found.kind, found.object.name()));
            remove(cluster, &writer, found, *removal).await.err().map(failed)
        });
        let results = stream::iter(removals).buffer_unordered(REQUESTS_AT_ONCE).inspect(|_| progress.advance());
        let failures: Vec<_> = results.collect::<Vec<_>>().await.into_iter().flatten().collect();
        ensure!(failures.is_empty(), "{}\nRun the command again to finish", failures.join("\n"));
    }
    Ok(())
}

async fn remove(
    cluster: &Cluster,
    writer: &Writer,
    Found { kind, object }: &Found,
    removal: Removal<'_>,
) -> Result<(), ApiError> {
    let mut tries = 1..MOST_TRIES;
    loop {
        let Some(whole) = cluster.get_whole(kind, object.name()).await? else { return Ok(()) };
        let Some(live) = Object::from_value(kind, &whole).ok().filter(|live| live.uid() == object.uid()) else {
            return Ok(());
        };
        let reply = match removal.patch(&live, &whole["metadata"]) {
            Some(patch) => {
                writer.patch(kind, live.name(), Part::Main, &guarded(json!({"metadata": patch}), &live)).await.map(drop)
            }
            None => writer.delete(kind, &live).await.map(drop),
        };
        match reply {
            Err(error) if error.is_stale() && tries.next().is_some() => {}
            reply => return reply,
        }
    }
}

impl Removal<'_> {
    /// The annotations that keep Argo CD from pruning a child stay, or it might now do so.
    /// None if the object goes whole.
    fn patch(self, live: &Object, metadata: &Value) -> Option<Value> {
        let without = |field: &str, goes: &dyn Fn(&Value) -> bool| -> Vec<Value> {
            metadata[field].as_array().into_iter().flatten().filter(|item| !goes(item)).cloned().collect()
        };
        let managers_but = |manager: &str| {
            let managers = without("managedFields", &|entry| entry["manager"] == manager);
            // An empty list would mean no change.
            if managers.is_empty() { vec![json!({})] } else { managers }
        };
        let (plugin, owner_reference) = match self {
            Self::Finalizer(name) => {
                let left = without("finalizers", &|it| it == name);
                let mut patch = json!({"finalizers": left});
                // All plugins of a parent share this entry.
                if !left.iter().filter_map(Value::as_str).any(|it| it.starts_with(mark::PREFIX)) {
                    patch["managedFields"] = managers_but(mark::ORPHAN_MANAGER).into();
                }
                return Some(patch);
            }
            Self::Record => return None,
            Self::Marks { plugin, owner_reference } => (plugin, owner_reference),
        };
        let Some(owner) = live.claim().map(|claim| &claim.owner).filter(|owner| *owner.plugin == *plugin) else {
            return Some(json!({}));
        };
        let nulls = |keys: &[&str]| keys.iter().map(|key| (key.to_string(), Value::Null)).collect::<Map<_, _>>();
        Some(json!({
            "labels": nulls(&[mark::PLUGIN_LABEL, mark::INSTANCE_LABEL]),
            "annotations": nulls(&[mark::MARK, mark::PARENT, mark::HASH, mark::CLEANUP]),
            "ownerReferences": without("ownerReferences", &|it| owner_reference && it["uid"] == *owner.parent_uid.0),
            "managedFields": managers_but(&mark::field_manager(plugin)),
        }))
    }
}
