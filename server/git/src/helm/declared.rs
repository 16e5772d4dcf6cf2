//! The releases that Flux's HelmReleases and Argo CD's Applications declare.

use std::path::{Path, PathBuf};

use plimsoll_cluster::Json;
use serde_json::{Value, json};

use crate::place::{self, Place, Step, keys};
use crate::work_tree::joined;

pub struct Declared {
    /// A path from the repository's root, or a name in a chart repository.
    pub chart: String,
    pub name: String,
    pub namespace: String,
    pub files: Vec<PathBuf>,
    pub inline: Value,
    /// Where the object has those, or would have them.
    pub place: Place,
    pub parameters: Vec<String>,
}

pub fn by(object: &Value) -> Vec<Declared> {
    let spec = &object["spec"];
    match object.kind() {
        "HelmRelease" => vec![of_flux(object)],
        "Application" if spec["sources"].is_array() => {
            let place = |index| [keys(["spec", "sources"]), vec![Step::Index(index)]].concat();
            (0..spec["sources"].items().len()).filter_map(|index| of_argo(object, place(index))).collect()
        }
        "Application" => of_argo(object, keys(["spec", "source"])).into_iter().collect(),
        _ => Vec::new(),
    }
}

fn inline(object: &Value, place: &[Step]) -> Value {
    place::get(object, place).cloned().unwrap_or(json!({}))
}

fn of_flux(object: &Value) -> Declared {
    let spec = &object["spec"];
    let target = spec["targetNamespace"].as_str();
    let usual_name = target.map_or_else(|| object.name().into(), |target| format!("{target}-{}", object.name()));
    let chart = &spec["chart"]["spec"];
    let place = keys(["spec", "values"]);
    Declared {
        chart: chart["chart"].as_str().unwrap_or(spec["chartRef"]["name"].text()).into(),
        name: spec["releaseName"].as_str().map_or(usual_name, str::to_owned),
        namespace: target.unwrap_or(object.namespace()).into(),
        files: chart["valuesFiles"].items().iter().filter_map(|file| joined(Path::new(""), file.text())).collect(),
        inline: inline(object, &place),
        place,
        parameters: Vec::new(),
    }
}

fn of_argo(object: &Value, at: Place) -> Option<Declared> {
    let source = place::get(object, &at)?;
    let helm = &source["helm"];
    let folder = joined(Path::new(""), source["path"].text())?;
    let file = |reference: &Value| match reference.text().split_once('/') {
        // `$values/…` is from the root of another source.
        Some((first, rest)) if first.is_empty() || first.starts_with('$') => joined(Path::new(""), rest),
        _ => joined(&folder, reference.text()),
    };
    let within = match helm["valuesObject"].is_null() && !helm["values"].is_null() {
        true => [keys(["helm", "values"]), vec![Step::Nested]].concat(),
        false => keys(["helm", "valuesObject"]),
    };
    let place = [at, within].concat();
    let parameter =
        |parameter: &Value| format!("{}={}", parameter["name"].text(), parameter["value"].text().replace(',', "\\,"));
    Some(Declared {
        chart: source["chart"]
            .as_str()
            .map(str::to_owned)
            .or(source["path"].as_str().map(|path| format!("./{path}")))?,
        name: helm["releaseName"].as_str().unwrap_or(object.name()).into(),
        namespace: object["spec"]["destination"]["namespace"].text().into(),
        files: helm["valueFiles"].items().iter().filter_map(file).collect(),
        inline: inline(object, &place),
        place,
        parameters: helm["parameters"].items().iter().map(parameter).collect(),
    })
}
