use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Store;

impl Store {
    pub async fn setting<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let value: Option<String> = sqlx::query_scalar("SELECT value FROM settings WHERE cluster = $1 AND name = $2")
            .bind(&self.cluster)
            .bind(name)
            .fetch_optional(&self.reader)
            .await?;
        Ok(value.map(|value| serde_json::from_str(&value)).transpose()?)
    }

    pub async fn set_setting(&self, name: &str, value: &impl Serialize) -> Result<()> {
        sqlx::query(
            "INSERT INTO settings (cluster, name, value) VALUES ($1, $2, $3)
             ON CONFLICT (cluster, name) DO UPDATE SET value = excluded.value",
        )
        .bind(&self.cluster)
        .bind(name)
        .bind(serde_json::to_string(value)?)
        .execute(&self.writer)
        .await?;
        Ok(())
    }
}
