//! Kruize's advice for a JVM, which it derives from the limits that it recommends.

use plimsoll_engine::kruize::{EngineAnswer, Point};
use plimsoll_engine::pushed::Metric;
use plimsoll_model::MIB;
use serde_json::{Value, json};

fn options(cores: f64, bytes: f64) -> String {
    let percent = if bytes <= 512.0 * MIB { 50.0 } else { 80.0 };
    let collector = match cores.ceil() {
        ..=1.0 => "Serial",
        ..=2.0 if bytes * percent / 100.0 <= 4096.0 * MIB => "Parallel",
        // Kruize gives a large heap ZGC or Shenandoah where it knows that the JDK has them.
        _ => "G1",
    };
    format!("-XX:MaxRAMPercentage={percent} -XX:+Use{collector}GC")
}

/// `config.env`. `None` without both limits.
pub fn environment(point: &Point, engine: &EngineAnswer) -> Option<Value> {
    let [_, cpu_limit, _, memory_limit] = engine.config;
    let cores = cpu_limit? * Metric::CpuUsage.scale(&point.cpu_unit)?;
    let bytes = memory_limit? * Metric::MemoryUsage.scale(&point.memory_unit)?;
    Some(["JDK_JAVA_OPTIONS", "JAVA_OPTIONS"].map(|name| json!({"name": name, "value": options(cores, bytes)})).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_share_and_the_collector_follow_the_limits() {
        assert_eq!(options(0.4, 512.0 * MIB), "-XX:MaxRAMPercentage=50 -XX:+UseSerialGC");
        assert_eq!(options(1.2, 5120.0 * MIB), "-XX:MaxRAMPercentage=80 -XX:+UseParallelGC");
        assert_eq!(options(2.0, 5121.0 * MIB), "-XX:MaxRAMPercentage=80 -XX:+UseG1GC");
    }
}
