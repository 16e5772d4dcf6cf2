//! A real JVM. Its exporter is a stand-in for Micrometer's, with the JVM's own figures.

use crate::process::{Process, free_port, run};

pub struct Jvm {
    /// Where it serves `/metrics`.
    pub address: String,
    _process: Process,
}

impl Jvm {
    /// Returns once it holds `live_mib`, which it cannot with too small a heap. `options` come as a pod's would.
    pub fn start(options: &str, live_mib: u32) -> Self {
        let process = Process::prepare("java");
        process.write("Service.java", include_str!("../jvm/Service.java"));
        run(&process.path(""), &["javac", "-Xlint:all", "-Werror", "Service.java"], "").unwrap();
        let port = free_port().to_string();
        let options = format!("JAVA_TOOL_OPTIONS={options}");
        let process = process.start(["env", &options, "java", "-cp", ".", "Service", &port, &live_mib.to_string()]);
        let address = format!("127.0.0.1:{port}");
        process.wait_for_http(&format!("http://{address}/metrics"));
        Self { address, _process: process }
    }
}
