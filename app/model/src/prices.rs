use serde::{Deserialize, Serialize};

use crate::{Amount, GIB, keyed_enum};

pub const HOURS_PER_MONTH: f64 = 730.0;

/// What a requested core and GiB are worth.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Prices {
    pub core_hour: f64,
    pub gib_hour: f64,
    pub currency: String,
    pub origin: PriceOrigin,
}

keyed_enum! {
    PriceOrigin {
        Example = ("example", "example prices"),
        Nodes = ("nodes", "your nodes' prices"),
        Saved = ("saved", "your prices"),
        Flags = ("flags", "the prices set at start-up"),
    }
}

impl Default for Prices {
    fn default() -> Self {
        let [core_hour, gib_hour] = Self::USUAL;
        Self { core_hour, gib_hour, currency: "USD".into(), origin: PriceOrigin::Example }
    }
}

impl Prices {
    /// An hour of a core and of a GiB, near what on-demand cloud machines cost in US dollars.
    pub const USUAL: [f64; 2] = [0.032, 0.004];

    pub fn per_month(&self, amount: Amount) -> f64 {
        (amount.cores * self.core_hour + amount.bytes / GIB * self.gib_hour) * HOURS_PER_MONTH
    }

    /// The monthly worth of `amount`, written out.
    pub fn monthly(&self, amount: Amount) -> String {
        crate::format::money(self.per_month(amount), &self.currency)
    }

    /// Reads an hourly price as people type it: `0.032`, `$0.032` or `0,032`.
    pub fn parse_price(text: &str) -> Result<f64, String> {
        let digits = text.trim_matches(|c: char| c.is_whitespace() || "$€£¥₹".contains(c));
        if let Some((whole, fraction)) = digits.split_once(',')
            && fraction.len() == 3
            && !whole.trim_start_matches('0').is_empty()
        {
            return Err(format!("{text:?} is ambiguous: write {whole}.{fraction} or {whole}{fraction}"));
        }
        match digits.replace(',', ".").parse::<f64>() {
            Ok(price) if price > 0.0 && price <= 1e6 => Ok(price),
            _ => Err(format!("{text:?} is not a price: write a number above 0 and up to 1000000, such as 0.032")),
        }
    }

    /// Reads a sum of money as people type it: `5000`, `$5,000`, `5 000,50` or `1,234.50`.
    pub fn parse_sum(text: &str) -> Result<f64, String> {
        let digits = text.replace(|c: char| c.is_whitespace() || "$€£¥₹'_".contains(c), "");
        let last = digits.rfind([',', '.']).map(|at| (at, digits.len() - at - 1));
        let plain = match last {
            Some((at, 3)) if digits[at..].starts_with('.') && digits.matches([',', '.']).count() == 1 => {
                return Err(format!("{text:?} is ambiguous: write it without a dot."));
            }
            Some((at, 1 | 2)) => format!("{}.{}", digits[..at].replace([',', '.'], ""), &digits[at + 1..]),
            Some((_, 3)) => digits.replace([',', '.'], ""),
            _ => digits,
        };
        plain.parse().map_err(|_| format!("{text:?} is not a sum of money, such as 5000."))
    }

    pub fn parse_currency(text: &str) -> Result<String, String> {
        let code = text.trim().to_ascii_uppercase();
        if code.len() == 3 && code.bytes().all(|byte| byte.is_ascii_uppercase()) {
            Ok(code)
        } else {
            Err(format!("{text:?} is not a three-letter currency code, such as USD or EUR"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prices_are_read_as_people_type_them() {
        for text in ["0.032", " $0.032", "0,032 €", ".032", "3.2e-2"] {
            assert_eq!(Prices::parse_price(text), Ok(0.032), "{text}");
        }
        assert!(Prices::parse_price("1,250").unwrap_err().contains("ambiguous"));
        for text in ["", "free", "0", "-1", "NaN", "inf", "1.2.3"] {
            assert!(Prices::parse_price(text).unwrap_err().contains("not a price"), "{text}");
        }
    }

    #[test]
    fn sums_are_read_as_people_type_them() {
        assert_eq!(["5000", "$5,000", "5 000 €", "5.000,00", "5,000.0"].map(Prices::parse_sum), [5000.0; 5].map(Ok));
        assert!(Prices::parse_sum("5.000").unwrap_err().contains("ambiguous") && Prices::parse_sum("5k").is_err());
    }

    #[test]
    fn a_month_is_730_hours() {
        assert_eq!(Prices::default().monthly(Amount { cores: 100.0, bytes: 200.0 * GIB }), "$2,920");
    }
}
