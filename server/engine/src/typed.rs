//! Quantities as people type them into a form.

use plimsoll_model::{Field, MIB, format};

use crate::quantity;

const MOST_CORES: f64 = 4096.0;
const MOST_BYTES: f64 = (1u64 << 46) as f64;

/// The Kubernetes spelling of `text`, or `None` if it asks for the setting to be removed.
pub fn parse(field: Field, text: &str) -> Result<Option<String>, String> {
    let text = text.trim();
    if ["", "-", "none", "not set"].contains(&text.to_lowercase().as_str()) {
        return Ok(None);
    }
    let (number, unit) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
    let number = number.trim();
    if let Some((whole, fraction)) = number.split_once(',')
        && fraction.len() == 3
        && whole != "0"
    {
        return Err(format!("{text:?} is ambiguous: write {whole}.{fraction}{unit} or {whole}{fraction}{unit}"));
    }
    let number = number.replace(',', ".");
    let spelled = if field.is_cpu() { cpu(&number, unit) } else { memory(&number, unit) };
    spelled.map(Some).map_err(|why| format!("{text:?} {why}"))
}

fn cpu(number: &str, unit: &str) -> Result<String, &'static str> {
    const UNREADABLE: &str = "is not an amount of CPU, such as 500m or 0.5";
    let suffix = match unit.to_lowercase().as_str() {
        "m" if unit == "M" => return Err("would be millions of cores: write a small m for millicores"),
        "m" | "millicores" => "m",
        "" | "core" | "cores" | "cpu" | "vcpu" => "",
        _ => return Err(UNREADABLE),
    };
    match quantity::parse(&format!("{number}{suffix}")).map_err(|_| UNREADABLE)? {
        0.0 => Err("is nothing: leave the value empty to remove the setting"),
        ..0.001 => Err("is less than 1m, the smallest amount of CPU"),
        cores if cores > MOST_CORES => Err("is more cores than any machine has"),
        cores => Ok(format::cpu_quantity(cores)),
    }
}

fn memory(number: &str, unit: &str) -> Result<String, &'static str> {
    const UNREADABLE: &str = "is not an amount of memory, such as 512Mi or 1.5Gi";
    let suffix = match unit.to_lowercase().trim_end_matches('b') {
        "m" if unit == "m" => return Err("would be thousandths of a byte: write Mi or M"),
        "" => "",
        "k" => "k",
        "m" => "M",
        "g" => "G",
        "t" => "T",
        "ki" => "Ki",
        "mi" => "Mi",
        "gi" => "Gi",
        "ti" => "Ti",
        _ => return Err(UNREADABLE),
    };
    match quantity::parse(&format!("{number}{suffix}")).map_err(|_| UNREADABLE)? {
        bytes if bytes < MIB => Err("is less than 1Mi: add a unit such as Mi, or leave it empty to remove the setting"),
        bytes if bytes > MOST_BYTES => Err("is more memory than any machine has"),
        // 1.1Gi is no whole number of bytes.
        bytes if suffix.ends_with('i') && bytes.fract() != 0.0 => {
            Ok(format::memory_quantity(((bytes / MIB).ceil() * MIB) as u64))
        }
        bytes => Ok(format::memory_quantity(bytes.round() as u64)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_spelling_gives_the_same_quantity() {
        for text in ["500m", "0.5", ".5", "0,5", "0,500", " 500 m ", "0.5 cores", "0.5 vCPU"] {
            assert_eq!(parse(Field::CpuRequest, text), Ok(Some("500m".into())), "{text}");
        }
        for text in ["1536Mi", "1.5Gi", "1,5 GiB", "1536mi", "1610612736"] {
            assert_eq!(parse(Field::MemoryLimit, text), Ok(Some("1536Mi".into())), "{text}");
        }
        assert_eq!(parse(Field::MemoryLimit, "1.1 GB"), Ok(Some("1100M".into())));
        assert_eq!(parse(Field::MemoryLimit, "1.1Gi"), Ok(Some("1127Mi".into())));
        assert_eq!(parse(Field::CpuLimit, " None "), Ok(None));
    }

    #[test]
    fn a_likely_slip_is_refused_with_its_cause() {
        for (field, text, cause) in [
            (Field::MemoryLimit, "512m", "thousandths"),
            (Field::MemoryLimit, "512", "add a unit"),
            (Field::MemoryLimit, "1,024Mi", "ambiguous"),
            (Field::MemoryLimit, "-1Gi", "not an amount"),
            (Field::CpuLimit, "500M", "millions"),
            (Field::CpuLimit, "1Gi", "not an amount"),
            (Field::CpuLimit, "0", "is nothing"),
            (Field::CpuLimit, "0.5m", "less than 1m"),
            (Field::CpuLimit, "NaN", "not an amount"),
        ] {
            assert!(parse(field, text).unwrap_err().contains(cause), "{text}");
        }
    }
}
