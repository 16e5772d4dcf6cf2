//! Brings one cluster of another install's backup into this database, and leaves the other clusters as they are.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use plimsoll_model::AuditEntry;

use crate::Store;
use crate::backup::{Cell, FORMAT, Header, Record, Revise, insert, schema};

/// They are the install's, and would let the other one's people in if this cluster became the default.
const SIGN_IN: [&str; 4] = ["accounts", "tokens", "sessions", "oidc-subjects"];

/// The only cluster that has documents, or the one that is `named`.
fn source_cluster(path: &Path, named: Option<&str>) -> Result<String> {
    let mut clusters = BTreeSet::new();
    for record in FORMAT.read::<Header, Record>(path)?.1 {
        match record? {
            Record::Row(table, cells) if table == "documents" => {
                clusters.extend(cells.into_iter().next().and_then(Cell::into_text).filter(|name| !name.is_empty()));
            }
            // Documents come first.
            _ => break,
        }
    }
    let listed = Vec::from_iter(clusters.iter().map(|name| format!("{name:?}"))).join(", ");
    match (named, clusters.first()) {
        (Some(name), _) if clusters.contains(name) => Ok(name.into()),
        (None, Some(only)) if clusters.len() == 1 => Ok(only.clone()),
        (_, None) => bail!("the backup has no cluster"),
        _ => bail!("the backup has the clusters {listed}: name one with --add-from"),
    }
}

impl Cell {
    fn into_text(self) -> Option<String> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }
}

impl Store {
    /// In one transaction, and only under a name that has nothing yet. Returns the number of rows.
    pub async fn add_from(
        &self,
        path: &Path,
        named: Option<&str>,
        revise: impl Revise,
        entry: AuditEntry,
    ) -> Result<usize> {
        let source = source_cluster(path, named)?;
        let (header, records) = FORMAT.read::<Header, Record>(path)?;
        let mut transaction = self.begin_writing().await?;
        ensure!(
            header.schema <= schema(&mut transaction).await?,
            "the backup is from a newer release: upgrade Plimsoll"
        );
        let taken = sqlx::query("SELECT 1 FROM documents WHERE cluster = $1 LIMIT 1").bind(&self.cluster);
        let is_free = taken.fetch_optional(&mut *transaction).await?.is_none();
        ensure!(is_free, "the database has a cluster {} already: add it before it is served", self.cluster);
        let known = sqlx::query_scalar::<_, i64>("SELECT experiment FROM pushed_heads").fetch_all(&mut *transaction);
        let known = BTreeSet::from_iter(known.await?);

        let mut count = 0;
        for record in records {
            let Record::Row(name, cells) = record? else {
                let after = format!("{source} as it was at {}", header.taken_at);
                self.append_audit(&mut transaction, &AuditEntry { after, ..entry }).await?;
                return Ok(transaction.commit().await.map(|()| count)?);
            };
            let (table, mut cells) = header.row(&name, cells, &revise)?;
            match &mut cells[..] {
                [_, Cell::Text(collection), ..] if name == "documents" && SIGN_IN.contains(&&**collection) => continue,
                [Cell::Text(cluster), ..] if *cluster == source => cluster.clone_from(&self.cluster),
                // Pushed usage names its experiment, and no cluster.
                [Cell::Integer(experiment), ..] if !known.contains(experiment) => {}
                _ => continue,
            }
            insert(&mut transaction, &table, cells).await?;
            count += 1;
        }
        bail!("the backup is cut short: it has no end record")
    }
}
