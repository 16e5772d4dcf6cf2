use plimsoll_engine::inventory::Server;
use plimsoll_engine::mig::is_gpu_resource;
use serde_json::Value;

use crate::{Json, counts, runtime};

/// Finds a server that takes GPU memory ahead of use, by a GPU container's image, arguments and environment.
pub fn of_container(container: &Value) -> Option<Server> {
    counts(&container["resources"]["limits"]).keys().find(|name| is_gpu_resource(name))?;
    let words = [runtime::words(container), vec![container["image"].text()]].concat().join(" ").to_lowercase();
    let has = |name: &str| words.split(|c: char| !c.is_ascii_alphabetic()).any(|word| word == name);
    let is_set = |name: &str, value: &str| {
        container["env"]
            .items()
            .iter()
            .any(|variable| variable["name"] == name && variable["value"].text().eq_ignore_ascii_case(value))
    };
    let cache = words
        .split_once("--kv-cache-memory-bytes")
        .and_then(|(_, rest)| rest.split([' ', '=']).nth(1)?.parse::<u64>().ok());
    match () {
        () if has("vllm") => Some(Server::Vllm(cache.map(|bytes| bytes as f64))),
        () if has("tensorflow") && !is_set("TF_FORCE_GPU_ALLOW_GROWTH", "true") => Some(Server::TensorFlow),
        () if has("jax") && !is_set("XLA_PYTHON_CLIENT_PREALLOCATE", "false") => Some(Server::Jax),
        () => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn servers_are_known_by_image_or_arguments_unless_told_to_grow() {
        let server = |mut container: Value| {
            container["resources"] = json!({"limits": {"nvidia.com/gpu": "1"}});
            of_container(&container)
        };
        assert_eq!(server(json!({"image": "vllm/vllm-openai:v0.9"})), Some(Server::Vllm(None)));
        assert_eq!(
            server(json!({"args": ["vllm serve", "--kv-cache-memory-bytes", "1024"]})),
            Some(Server::Vllm(Some(1024.0)))
        );
        assert_eq!(server(json!({"image": "tensorflow/serving"})), Some(Server::TensorFlow));
        let growing = json!([{"name": "TF_FORCE_GPU_ALLOW_GROWTH", "value": "True"}]);
        assert_eq!(server(json!({"image": "tensorflow/serving", "env": growing})), None);
        assert_eq!(server(json!({"image": "ajax"})), None);
    }
}
