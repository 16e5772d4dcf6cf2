//! Instance types and their prices.

use crate::{Amount, Paged, records};

records! {
    /// Prices are for an hour. One that is null is unknown.
    #[derive(Default)]
    pub struct InstanceType {
        pub name: String,
        /// Empty where the row holds for every region.
        pub region: String,
        pub arch: String,
        pub size: Amount,
        /// Before DaemonSets.
        pub allocatable: Amount,
        pub max_pods: u32,
        pub gpus: u32,
        pub gpu_name: String,
        pub on_demand: Option<f64>,
        pub spot: Option<f64>,
        pub committed: Option<f64>,
        /// The region whose on-demand price stands in for its own, which makes that an estimate.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub borrowed_from: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub spot_borrowed_from: Option<String>,
    }

    /// What comes off every price in the catalogue.
    #[derive(Copy, Default)]
    #[serde(deny_unknown_fields)]
    pub struct Discount {
        /// From 0 to 95.
        pub percent: f64,
    }

    pub struct CataloguePage {
        /// Where the prices are from, and when.
        pub source: String,
        pub currency: String,
        pub imported: bool,
        /// Differs after each import.
        pub version: String,
        #[serde(default)]
        pub discount: Discount,
        pub types: Paged<InstanceType>,
    }
}

impl Discount {
    pub fn checked(percent: f64) -> Result<f64, String> {
        if (0.0..=95.0).contains(&percent) { Ok(percent) } else { Err("A discount is from 0 to 95 percent.".into()) }
    }

    /// Reads `12`, `12.5 %` or `12,5%`. Nothing is no discount.
    pub fn parse(text: &str) -> Result<f64, String> {
        let digits = text.trim().trim_end_matches('%').trim().replace(',', ".");
        match digits.parse::<f64>() {
            _ if digits.is_empty() => Ok(0.0),
            Ok(number) if number > 0.0 && number < 1.0 && !text.contains('%') => Err(format!(
                "{text:?} is ambiguous: write {number}% or {}%.",
                crate::format::decimal(number * 100.0, 1)
            )),
            Ok(percent) => Self::checked(percent),
            Err(_) => Err(format!("{text:?} is not a percentage, such as 12%.")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_discount_is_read_as_people_type_it() {
        assert_eq!(["12.5", " 12,5 % ", "0.5%", ""].map(Discount::parse), [12.5, 12.5, 0.5, 0.0].map(Ok));
        for (text, cause) in [("0.12", "ambiguous"), ("100", "0 to 95"), ("NaN", "0 to 95"), ("half", "percentage")] {
            assert!(Discount::parse(text).unwrap_err().contains(cause), "{text}");
        }
    }
}
