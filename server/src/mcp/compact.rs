//! A list as a table of its chief fields, which takes an agent a fraction of the tokens.

use serde_json::{Value, json};

/// Where an answer has its rows, and which of their fields are kept. A dot leads into an object.
pub struct Form {
    rows: &'static str,
    columns: &'static str,
}

const fn form(rows: &'static str, columns: &'static str) -> Form {
    Form { rows, columns }
}

pub const RECOMMENDATIONS: Form = form(
    "/containers",
    "namespace kind workload container pods current.cpu_request_cores recommended.cpu_request_cores \
     current.memory_request_bytes recommended.memory_request_bytes recommended.memory_limit_bytes notices.code",
);
pub const IDLE: Form = form("/items", "namespace kind name idle_days monthly_cost kept_because");
pub const QUOTAS: Form = form("/items", "namespace hard hard_after_sizing warnings.concern error");
pub const NODES: Form = form("/rows/items", "node.name node.pool node.instance_type node.cost.monthly node.fate");
pub const BUFFERS: Form = form("/buffers/items", "namespace name wanted fitting");
pub const GPUS: Form = form("/workloads/items", "namespace kind workload container current profile idle");
pub const NOTIFICATIONS: Form = form("/items", "topic severity subject message");
pub const CHANGES: Form = form("/items", "id state title author");
pub const COSTS: Form = form("/rows/items", "name total used unused idle efficiency trend advice.monthly");
pub const CLUSTERS: Form =
    form("/clusters", "name problem figures.workloads figures.at_risk figures.saving figures.currency");
pub const FLEET: Form = form("/items", "cluster title saving at");

fn pick(value: &Value, path: &[&str]) -> Value {
    match (value, path.split_first()) {
        (Value::Array(items), Some(_)) => items.iter().map(|item| pick(item, path)).collect(),
        (_, Some((name, rest))) => pick(&value[name], rest),
        (_, None) if value.is_f64() => json!(value.as_f64().map(|number| (number * 1000.0).round() / 1000.0)),
        (_, None) => value.clone(),
    }
}

impl Form {
    pub fn of(&self, answer: &Value) -> Value {
        let columns: Vec<_> = self.columns.split_whitespace().collect();
        let cells = |row: &Value| -> Value {
            columns.iter().map(|column| pick(row, &column.split('.').collect::<Vec<_>>())).collect()
        };
        let rows = answer.pointer(self.rows).and_then(Value::as_array).into_iter().flatten();
        let mut table = json!({"columns": columns, "rows": rows.map(cells).collect::<Value>()});
        let list = self.rows.rsplit_once('/').and_then(|(parent, _)| answer.pointer(parent)).unwrap_or(answer);
        let beside =
            [(list, &["page", "pages", "total"][..]), (answer, &["currency", "period", "notes", "unanswered"])];
        for (holder, names) in beside {
            for name in names.iter().filter(|name| !holder[name].is_null()) {
                table[name] = holder[name].clone();
            }
        }
        if let Some(currency) = answer.pointer("/prices/currency").or(answer.pointer("/bill/currency")) {
            table["currency"] = currency.clone();
        }
        table
    }
}
