//! Input that would grow hundreds of times in memory is refused while it is read.

use std::io::Write;

use crate::support::*;

#[test]
fn a_flood_of_json_is_refused_before_it_is_parsed() {
    let server = Server::start("demo");
    for flood in [r#"{"":0},"#, "[],", "0,"] {
        let body = format!("[{}0]", flood.repeat((6 << 20) / flood.len()));
        for path in ["/createExperiment", "/updateResults", "/bulk", "/createPerformanceProfile"] {
            let (status, text) = answer(server.request("POST", path).body(body.clone()));
            assert!(status == 400 && text.contains("it holds more than"), "{path}: {status} {text:.200}");
        }
    }
}

#[test]
fn a_huge_row_or_record_is_refused_by_its_size() {
    let folder = tempfile::tempdir().unwrap();
    let header = "series,timestamp,cpu_cores,memory_bytes\n";
    for (row, words) in
        [(",".repeat(3 << 20), "a line is over 1 MiB"), ("\"\n\",".repeat(1 << 20), "a row is over 1 MiB")]
    {
        let path = folder.path().join("trace.csv.gz");
        let mut packed = flate2::write::GzEncoder::new(std::fs::File::create(&path).unwrap(), Default::default());
        write!(packed, "{header}{row}").unwrap();
        packed.finish().unwrap();
        plimsoll(&format!("backtest {}", path.display())).fails_with(words);
    }

    let opening = concat!(
        r#"{"format":"plimsoll-snapshot","version":1,"cluster":"a","taken_at":1700000000,"#,
        r#""long_term_days":15,"origin":"snapshot"}"#
    );
    for (copies, words) in [(1 << 20, "more than 50000 objects"), (3 << 20, "a record is over 16 MiB")] {
        let path = folder.path().join("snapshot");
        let text = format!("{opening}\n{{\"object\":[{}0]}}\n\"end\"\n", r#"{"":0},"#.repeat(copies));
        std::fs::write(&path, zstd::encode_all(text.as_bytes(), 1).unwrap()).unwrap();
        scan(&format!("--snapshot {}", path.display())).fails_with(words);
    }
}
