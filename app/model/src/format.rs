//! Numbers written for people.

use crate::{Amount, GIB, MIB};

pub fn cores(cores: f64) -> String {
    match cores.abs() {
        0.0 => "0".into(),
        size if size < 0.0095 => format!("{}m", decimal(cores * 1000.0, 1)),
        size if size < 0.9995 => format!("{}m", decimal(cores * 1000.0, 0)),
        size => decimal(cores, if size < 10.0 { 2 } else { 1 }),
    }
}

/// CPU with its unit, for sentences: `250m`, `1 core`, `2.5 cores`.
pub fn cpu(value: f64) -> String {
    match cores(value) {
        text if text.ends_with('m') => text,
        text if text == "1" => "1 core".into(),
        text => format!("{text} cores"),
    }
}

pub fn bytes(bytes: f64) -> String {
    match bytes.abs() {
        size if size < GIB => format!("{} MiB", decimal(bytes / MIB, usize::from(size < 10.0 * MIB))),
        size if size < 1024.0 * GIB => format!("{} GiB", decimal(bytes / GIB, if size < 10.0 * GIB { 2 } else { 1 })),
        _ => format!("{} TiB", decimal(bytes / GIB / 1024.0, 2)),
    }
}

/// Each resource with its own direction, as in `200m less CPU and 1 GiB more memory`.
pub fn freed(amount: Amount) -> String {
    let part = |net: f64, write: fn(f64) -> String, name: &str| match net {
        _ if write(net.abs()) == write(0.0) => format!("the same {name}"),
        ..0.0 => format!("{} more {name}", write(-net)),
        _ => format!("{} less {name}", write(net)),
    };
    format!("{} and {}", part(amount.cores, cpu, "CPU"), part(amount.bytes, bytes, "memory"))
}

/// The exact Kubernetes spelling of a CPU value.
pub fn cpu_quantity(cores: f64) -> String {
    match (cores * 1000.0).round() as u64 {
        millis if millis.is_multiple_of(1000) => (millis / 1000).to_string(),
        millis => format!("{millis}m"),
    }
}

/// The exact Kubernetes spelling of a memory value.
pub fn memory_quantity(bytes: u64) -> String {
    [(1 << 30, "Gi"), (1 << 20, "Mi"), (1_000_000_000, "G"), (1_000_000, "M"), (1 << 10, "Ki")]
        .into_iter()
        .find(|&(unit, _)| bytes > 0 && bytes.is_multiple_of(unit))
        .map_or_else(|| bytes.to_string(), |(unit, suffix)| format!("{}{suffix}", bytes / unit))
}

/// A share that is not nought or whole never reads as 0% or 100%.
pub fn percent(share: f64) -> String {
    match share * 100.0 {
        value if value > 0.0 && value < 0.1 => "under 0.1%".into(),
        value if value > 99.0 && value < 100.0 => format!("{}%", decimal((value * 10.0).floor() / 10.0, 1)),
        value => format!("{}%", decimal(value, usize::from(value < 10.0))),
    }
}

pub fn money(value: f64, currency: &str) -> String {
    let sign = if value <= -0.005 { "−" } else { "" };
    let digits = if value.abs() < 9.995 { format!("{:.2}", value.abs()) } else { grouped(value.abs().round() as u64) };
    match currency {
        "USD" => format!("{sign}${digits}"),
        "EUR" => format!("{sign}€{digits}"),
        "GBP" => format!("{sign}£{digits}"),
        code => format!("{sign}{digits} {code}"),
    }
}

pub fn duration(seconds: i64) -> String {
    let rounded = |unit: i64, name| count(((seconds.max(0) + unit / 2) / unit) as usize, name);
    match seconds {
        ..60 => "under a minute".into(),
        60..5_400 => rounded(60, "minute"),
        5_400..172_800 => rounded(3_600, "hour"),
        _ => rounded(86_400, "day"),
    }
}

pub fn count(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count as u64), if count == 1 { "" } else { "s" })
}

pub fn decimal(value: f64, places: usize) -> String {
    let text = format!("{value:.places$}");
    let text = if places == 0 { &text } else { text.trim_end_matches('0').trim_end_matches('.') };
    if text == "-0" { "0".into() } else { text.replace('-', "−") }
}

pub fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_are_exact() {
        assert_eq!([0.25, 2.0, 1.5, 0.01].map(cpu_quantity), ["250m", "2", "1500m", "10m"]);
        assert_eq!(
            [1 << 30, 1536 << 20, 500_000_000, 1025, 0].map(memory_quantity),
            ["1Gi", "1536Mi", "500M", "1025", "0"]
        );
    }

    #[test]
    fn each_resource_has_its_own_direction() {
        assert_eq!(freed(Amount { cores: 0.2, bytes: -GIB }), "200m less CPU and 1 GiB more memory");
        assert_eq!(freed(Amount { cores: -2.0, bytes: 0.0 }), "2 cores more CPU and the same memory");
    }

    #[test]
    fn figures_read_naturally() {
        assert_eq!([0.0012, 0.25, 1.0, 12.34, -1.5].map(cpu), ["1.2m", "250m", "1 core", "12.3 cores", "−1.5 cores"]);
        assert_eq!([100.0 * MIB, 1.5 * GIB, 2048.0 * GIB].map(bytes), ["100 MiB", "1.5 GiB", "2 TiB"]);
        assert_eq!([0.0, 0.0002, 0.012, 0.9999, 1.0].map(percent), ["0%", "under 0.1%", "1.2%", "99.9%", "100%"]);
        assert_eq!([money(1_234_567.0, "USD"), money(-2.5, "CHF")], ["$1,234,567", "−2.50 CHF"]);
        assert_eq!([5, 60, 7_200, 259_200].map(duration), ["under a minute", "1 minute", "2 hours", "3 days"]);
    }
}
