//! What a container's image, command and environment tell its process about memory. A wrong guess at a runtime only
//! keeps a limit from being lowered, so the guesses are generous.

use plimsoll_engine::inventory::MemorySetting::{self, *};
use serde_json::Value;

use crate::Json;

const JVM_IMAGES: &str = "java jdk jre openjdk temurin corretto amazoncorretto zulu semeru graalvm maven gradle tomcat \
    jetty wildfly jboss liberty kafka zookeeper pulsar activemq elasticsearch opensearch logstash solr cassandra \
    keycloak jenkins sonarqube spark flink trino";
const JVM_VARIABLES: [&str; 4] = ["JAVA", "JVM", "JDK", "CATALINA"];
const JVM_HEAP: [&str; 2] = ["-Xmx", "-XX:MaxHeapSize="];
const NODE_HEAP: &str = "--max-old-space-size";
/// Parts of the names of other settings of a size in memory, in lower case and without punctuation.
const SIZE_NAMES: &str = "heap xmx maxram maxmem memmax memorymax memlimit memorylimit memsize memorysize \
    memoryhighwatermark oldspace sharedbuffers bufferpoolsize cachesize";
const OTHER_NAMES: &str = "cheap heapdump heapprof heapsnapshot gpu kvcache";

pub fn of_container(container: &Value) -> Vec<MemorySetting> {
    let process = Process::of(container);
    let handed = container["env"].items().iter().filter_map(|variable| {
        match variable["valueFrom"]["resourceFieldRef"]["resource"].text() {
            "limits.memory" => Some(FromLimit),
            "requests.memory" => Some(Unreadable),
            _ => None,
        }
    });
    let found = [process.jvm(), process.go(), process.node(), process.dotnet()].into_iter().flatten().chain(handed);
    let found = found
        .chain((!container["envFrom"].items().is_empty()).then_some(EnvFrom))
        .chain(process.has_other_setting().then_some(Unreadable));
    let mut settings = Vec::new();
    for setting in found {
        if !settings.contains(&setting) {
            settings.push(setting);
        }
    }
    settings
}

/// Those of its command, its arguments and its literal environment values.
pub fn words(container: &Value) -> Vec<&str> {
    let environment = container["env"].items().iter().map(|variable| &variable["value"]);
    command(container).chain(environment.flat_map(split)).collect()
}

fn command(container: &Value) -> impl Iterator<Item = &str> {
    container["command"].items().iter().chain(container["args"].items()).flat_map(split)
}

fn split(text: &Value) -> impl Iterator<Item = &str> {
    text.text().split(|c: char| c.is_whitespace() || "\"';,".contains(c)).filter(|word| !word.is_empty())
}

fn last_part(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

/// Stands for a value that is only known once the container starts.
const UNKNOWN: &str = "$";

struct Process<'a> {
    image: String,
    command: Vec<&'a str>,
    words: Vec<&'a str>,
    /// Names and values: of the environment, and of what its words assign or pass as a flag.
    named: Vec<(&'a str, &'a str)>,
}

impl<'a> Process<'a> {
    fn of(container: &'a Value) -> Self {
        let words = words(container);
        let variables = container["env"].items().iter().filter_map(|variable| {
            let value = match &variable["valueFrom"] {
                Value::Null => variable["value"].text().trim(),
                source if source["resourceFieldRef"]["resource"] == "limits.memory" => return None,
                _ => UNKNOWN,
            };
            Some((variable["name"].text(), value))
        });
        let assigned = words.iter().enumerate().filter_map(|(index, &word)| {
            let next = words.get(index + 1).copied().unwrap_or_default();
            match word.split_once('=') {
                // The value was in quotes.
                Some((name, "")) => Some((name, next)),
                Some(pair) => Some(pair),
                None => word.starts_with('-').then_some((word, next)),
            }
        });
        let named = variables.chain(assigned).collect();
        Self { image: container["image"].text().to_lowercase(), command: command(container).collect(), words, named }
    }

    fn image_has(&self, names: &str) -> bool {
        self.image.split(|c: char| !c.is_ascii_alphabetic()).any(|word| names.split(' ').any(|name| name == word))
    }

    fn runs(&self, programs: &[&str], endings: &[&str]) -> bool {
        self.command
            .iter()
            .any(|word| programs.contains(&last_part(word)) || endings.iter().any(|end| word.ends_with(end)))
    }

    fn values(&self, is_meant: impl Fn(&str) -> bool) -> Vec<&'a str> {
        self.named.iter().filter(|(name, value)| is_meant(name) && !value.is_empty()).map(|(_, value)| *value).collect()
    }

    /// What follows each of these flags within its word.
    fn after(&self, flags: &[&str]) -> Vec<&'a str> {
        let rest =
            |word: &&'a str| -> Option<&'a str> { flags.iter().find_map(|&flag| Some(word.split_once(flag)?.1)) };
        self.words.iter().filter_map(rest).collect()
    }

    fn jvm(&self) -> Vec<MemorySetting> {
        let is_jvms = |name: &str| !name.starts_with('-') && name.split('_').any(|part| JVM_VARIABLES.contains(&part));
        let options =
            self.values(|name| is_jvms(name) && ["OPT", "ARG", "FLAG"].iter().any(|part| name.contains(part)));
        let mut is_unread = options.iter().any(|option| option.contains('$'));
        let heap = largest(self.after(&JVM_HEAP), jvm_bytes, &mut is_unread);
        let ram = largest(self.after(&["-XX:MaxRAM="]), jvm_bytes, &mut is_unread);
        let percentage = |text: &str| text.parse::<f64>().ok().filter(|value| (0.0..=100.0).contains(value));
        let fraction = |text: &str| text.parse::<f64>().ok().filter(|parts| *parts >= 1.0).map(|parts| 100.0 / parts);
        let percent = largest(self.after(&["-XX:MaxRAMPercentage="]), percentage, &mut is_unread).or(largest(
            self.after(&["-XX:MaxRAMFraction="]),
            fraction,
            &mut is_unread,
        ));
        // The image may set a share of MaxRAM that does not show here.
        let of_ram = ram.map(|bytes| (bytes as f64 * percent.unwrap_or(100.0) / 100.0) as u64);
        let is_jvm = self.runs(&["java"], &[".jar", ".war"])
            || !self.values(is_jvms).is_empty()
            || !self.after(&["-XX:", "-Xms", "-Xmx"]).is_empty()
            || (self.image_has(JVM_IMAGES) && !self.image_has("exporter"));
        let setting = heap.or(of_ram).map(JvmHeap).or(percent.map(JvmPercent));
        outcome(setting, is_unread, is_jvm.then_some(JvmDefault))
    }

    fn go(&self) -> Vec<MemorySetting> {
        let mut values = self.values(|name| name == "GOMEMLIMIT");
        let mut is_unread = false;
        values.retain(|setting| *setting != "off");
        let limit = largest(values, go_bytes, &mut is_unread);
        outcome(limit.map(GoLimit), is_unread, None)
    }

    fn node(&self) -> Vec<MemorySetting> {
        let options = self.values(|name| name == "NODE_OPTIONS");
        let mut is_unread = options.iter().any(|option| option.contains('$'));
        let words: Vec<_> = self.words.iter().map(|word| word.replace('_', "-")).collect();
        let sizes = words.iter().enumerate().filter_map(|(index, word)| match word.split_once(NODE_HEAP)?.1 {
            "" | "=" => Some(words.get(index + 1).map_or("", String::as_str)),
            rest => rest.strip_prefix('='),
        });
        let mebibytes = |text: &str| text.parse::<u64>().ok().filter(|value| *value > 0)?.checked_mul(1 << 20);
        let heap = largest(sizes.collect(), mebibytes, &mut is_unread);
        // `node` alone is also what Kubernetes' own agents call their role.
        let is_node = self.command.first().is_some_and(|program| last_part(program) == "node")
            || self.runs(&["nodejs", "npm", "npx", "yarn", "pnpm"], &[".js", ".mjs", ".cjs"])
            || !self.values(|name| ["NODE_OPTIONS", "NODE_ENV"].contains(&name)).is_empty()
            || self.image_has("nodejs")
            || (last_part(&self.image).split([':', '@']).next() == Some("node") && !self.image_has("calico"));
        outcome(heap.map(NodeHeap), is_unread, is_node.then_some(NodeDefault))
    }

    fn dotnet(&self) -> Vec<MemorySetting> {
        let mut is_unread = false;
        let hex = |text: &str| u64::from_str_radix(text.to_lowercase().trim_start_matches("0x"), 16).ok();
        let heap = largest(self.values(is_dotnet_heap), hex, &mut is_unread).filter(|bytes| *bytes > 0);
        let is_dotnets =
            |name: &str| ["DOTNET_", "COMPlus_", "ASPNETCORE_"].iter().any(|prefix| name.starts_with(prefix));
        let is_dotnet =
            self.runs(&["dotnet"], &[".dll"]) || self.image_has("dotnet aspnet") || !self.values(is_dotnets).is_empty();
        outcome(heap.map(DotnetHeap), is_unread, is_dotnet.then_some(DotnetDefault))
    }

    /// Whether something that none of the runtimes above reads is evidently a size in memory.
    fn has_other_setting(&self) -> bool {
        let is_size = |&(name, value): &(&str, &str)| {
            let both = format!("{name}={value}").replace('_', "-");
            let is_read = name == "GOMEMLIMIT"
                || is_dotnet_heap(name)
                || name.ends_with("GCHeapHardLimitPercent")
                || ["-Xmx", "-XX:", NODE_HEAP].iter().any(|flag| both.contains(flag));
            let plain = name.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "");
            let has = |parts: &str| parts.split(' ').any(|part| plain.contains(part));
            let is_amount = value.starts_with(|c: char| c.is_ascii_digit()) || value.contains('$');
            let is_named = has(SIZE_NAMES) || plain.ends_with("memory") || plain.ends_with("mem");
            !is_read && is_amount && is_named && !has(OTHER_NAMES)
        };
        let is_memcached = self.image_has("memcached") || self.runs(&["memcached"], &[]);
        self.named.iter().any(is_size)
            || !self.after(&["-XX:MaxDirectMemorySize="]).is_empty()
            || (is_memcached && self.command.iter().any(|word| word.starts_with("-m")))
    }
}

fn is_dotnet_heap(name: &str) -> bool {
    ["DOTNET_GCHeapHardLimit", "COMPlus_GCHeapHardLimit"].contains(&name)
}

/// Which of several settings wins depends on the start script, so take the largest.
fn largest<T: PartialOrd>(values: Vec<&str>, parse: impl Fn(&str) -> Option<T>, is_unread: &mut bool) -> Option<T> {
    let parsed: Vec<_> = values.into_iter().map(parse).collect();
    *is_unread |= parsed.iter().any(Option::is_none);
    parsed.into_iter().flatten().reduce(|most, value| if value > most { value } else { most })
}

fn outcome(read: Option<MemorySetting>, is_unread: bool, default: Option<MemorySetting>) -> Vec<MemorySetting> {
    read.or(default.filter(|_| !is_unread)).into_iter().chain(is_unread.then_some(Unreadable)).collect()
}

fn scaled(size: &str, units: &[(&str, u32)]) -> Option<u64> {
    let unit = units.iter().find_map(|&(suffix, shift)| Some((size.strip_suffix(suffix)?, shift)));
    let (digits, shift) = unit.unwrap_or((size, 0));
    digits.parse::<u64>().ok()?.checked_mul(1 << shift)
}

pub fn jvm_bytes(size: &str) -> Option<u64> {
    scaled(&size.to_ascii_lowercase(), &[("k", 10), ("m", 20), ("g", 30), ("t", 40)])
}

fn go_bytes(size: &str) -> Option<u64> {
    scaled(size, &[("KiB", 10), ("MiB", 20), ("GiB", 30), ("TiB", 40), ("B", 0)])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn variables_are_read_in_every_spelling_or_called_unreadable() {
        let cases: &[(&str, &str, &[MemorySetting])] = &[
            ("JAVA_OPTS", "-Xms1g -Xmx2G", &[JvmHeap(2 << 30)]),
            ("KAFKA_HEAP_OPTS", "-Xmx1g -XX:+HeapDumpOnOutOfMemoryError", &[JvmHeap(1 << 30)]),
            ("JAVA_OPTS", "-XX:MaxRAMPercentage=75.0", &[JvmPercent(75.0)]),
            ("JAVA_OPTS", "-XX:MaxRAMFraction=2", &[JvmPercent(50.0)]),
            ("JAVA_OPTS", "-XX:MaxRAM=2g -XX:MaxRAMPercentage=50", &[JvmHeap(1 << 30)]),
            ("JAVA_OPTS", "-XX:MaxRAMPercentage=75 -XX:MaxHeapSize=512m", &[JvmHeap(512 << 20)]),
            ("JAVA_OPTS", "-Xmx$(HEAP)m -Xmx99999999999999t", &[Unreadable]),
            ("JAVA_OPTS", "-Xmx1g $(MORE)", &[JvmHeap(1 << 30), Unreadable]),
            ("JAVA_TOOL_OPTIONS", "-Dfile.encoding=UTF-8", &[JvmDefault]),
            ("GOMEMLIMIT", "3600MiB", &[GoLimit(3600 << 20)]),
            ("GOMEMLIMIT", "1024B", &[GoLimit(1024)]),
            ("GOMEMLIMIT", "1024", &[GoLimit(1024)]),
            ("GOMEMLIMIT", "off", &[]),
            ("GOMEMLIMIT", "$(LIMIT)", &[Unreadable]),
            ("NODE_OPTIONS", "--max-old-space-size=3072", &[NodeHeap(3 << 30)]),
            ("NODE_OPTIONS", "--max_old_space_size 3072", &[NodeHeap(3 << 30)]),
            ("NODE_ENV", "production", &[NodeDefault]),
            ("DOTNET_GCHeapHardLimit", "0xC0000000", &[DotnetHeap(3 << 30)]),
            ("COMPlus_GCHeapHardLimit", "10000000", &[DotnetHeap(256 << 20)]),
            ("DOTNET_GCHeapHardLimitPercent", "50", &[DotnetDefault]),
            ("MAX_HEAP_SIZE", "4G", &[Unreadable]),
            ("HEAP_PROFILING", "1", &[]),
            ("NODE_NAME", "a", &[]),
        ];
        for (name, value, expected) in cases {
            assert_eq!(of_container(&json!({"env": [{"name": name, "value": value}]})), *expected, "{name}={value}");
        }
    }

    #[test]
    fn commands_images_and_references_count_too() {
        let from = |name: &str, source: Value| json!({"env": [{"name": name, "valueFrom": source}]});
        let script = |text: &str| json!({"command": ["sh", "-c"], "args": [text]});
        let cases = [
            (script("OPTS='-Xmx768m'; exec java $OPTS"), vec![JvmHeap(768 << 20)]),
            (script("GOMEMLIMIT=\"2GiB\" exec /app"), vec![GoLimit(2 << 30)]),
            (script("redis-server --maxmemory 2gb"), vec![Unreadable]),
            (script("postgres -c shared_buffers=2GB"), vec![Unreadable]),
            (json!({"command": ["/opt/bin/java", "Main"]}), vec![JvmDefault]),
            (json!({"image": "eclipse-temurin:21"}), vec![JvmDefault]),
            (json!({"image": "node:22"}), vec![NodeDefault]),
            (json!({"image": "prom/node-exporter:v1"}), vec![]),
            (json!({"image": "mcr.microsoft.com/dotnet/aspnet:8.0"}), vec![DotnetDefault]),
            (json!({"envFrom": [{"configMapRef": {"name": "a"}}]}), vec![EnvFrom]),
            (from("GOMEMLIMIT", json!({"resourceFieldRef": {"resource": "limits.memory"}})), vec![FromLimit]),
            (from("JAVA_OPTS", json!({"configMapKeyRef": {"key": "a"}})), vec![Unreadable]),
            (from("PASSWORD", json!({"secretKeyRef": {"key": "a"}})), vec![]),
        ];
        for (container, expected) in cases {
            assert_eq!(of_container(&container), expected, "{container}");
        }
    }
}
