//! Kubernetes resource quantities.

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0:?} is not a Kubernetes quantity, such as 500m, 0.5, 256Mi or 1e3")]
pub struct QuantityError(String);

const SUFFIXES: [(&str, f64, f64); 15] = [
    ("Ki", 1024.0, 1.0),
    ("Mi", (1u64 << 20) as f64, 1.0),
    ("Gi", (1u64 << 30) as f64, 1.0),
    ("Ti", (1u64 << 40) as f64, 1.0),
    ("Pi", (1u64 << 50) as f64, 1.0),
    ("Ei", (1u64 << 60) as f64, 1.0),
    ("n", 1.0, 1e9),
    ("u", 1.0, 1e6),
    ("m", 1.0, 1e3),
    ("k", 1e3, 1.0),
    ("M", 1e6, 1.0),
    ("G", 1e9, 1.0),
    ("T", 1e12, 1.0),
    ("P", 1e15, 1.0),
    ("E", 1e18, 1.0),
];

/// Reads a non-negative quantity in its base unit: cores, bytes or a count.
pub fn parse(text: &str) -> Result<f64, QuantityError> {
    let trimmed = text.trim();
    // Dividing keeps `300m` equal to `0.3`; multiplying by 0.001 would not.
    let (number, multiplier, divisor) = SUFFIXES
        .iter()
        .find_map(|&(suffix, multiplier, divisor)| Some((trimmed.strip_suffix(suffix)?, multiplier, divisor)))
        .unwrap_or((trimmed, 1.0, 1.0));
    match number.trim_end().parse::<f64>().map(|value| value * multiplier / divisor) {
        Ok(value) if value.is_finite() && value >= 0.0 => Ok(value),
        _ => Err(QuantityError(text.to_owned())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_spelling_the_api_server_allows() {
        for (text, value) in [
            ("300m", 0.3),
            ("0.3", 0.3),
            ("250000000n", 0.25),
            ("1500u", 0.0015),
            ("1.5Gi", 1_610_612_736.0),
            ("129e6", 129e6),
            ("1E3", 1e3),
            ("2E", 2e18),
            ("+1k", 1e3),
        ] {
            assert_eq!(parse(text), Ok(value), "{text}");
        }
    }

    #[test]
    fn refuses_what_is_not_a_quantity() {
        for text in ["", "m", "1GB", "-1", "NaN", "inf", "1e999", "1,5"] {
            assert_eq!(parse(text), Err(QuantityError(text.into())));
        }
    }
}
