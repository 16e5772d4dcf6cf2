//! Bounds what JSON may cost before it is parsed: two bytes of text can become hundreds in memory.

/// The most that one text may hold.
#[derive(Clone, Copy)]
pub struct JsonLimit {
    /// Objects and arrays.
    pub containers: usize,
    /// Members and elements.
    pub values: usize,
}

/// Counts through a text that comes in pieces.
pub struct JsonCounter {
    limit: JsonLimit,
    containers: usize,
    values: usize,
    is_in_string: bool,
    is_escaped: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("it holds more than {0} {1}")]
pub struct TooMany(usize, &'static str);

impl JsonLimit {
    /// For text that becomes a `serde_json::Value`, which then takes at most about 70 MiB.
    pub const UNTYPED: Self = Self { containers: 50_000, values: 250_000 };

    pub fn counter(self) -> JsonCounter {
        JsonCounter { limit: self, containers: 0, values: 0, is_in_string: false, is_escaped: false }
    }

    pub fn check(self, text: &[u8]) -> Result<(), TooMany> {
        // Each one takes a byte at least.
        if text.len() <= self.containers {
            return Ok(());
        }
        self.counter().add(text)
    }
}

impl JsonCounter {
    pub fn add(&mut self, piece: &[u8]) -> Result<(), TooMany> {
        for &byte in piece {
            match byte {
                _ if self.is_escaped => self.is_escaped = false,
                b'"' => self.is_in_string = !self.is_in_string,
                _ if self.is_in_string => self.is_escaped = byte == b'\\',
                b'{' | b'[' => self.containers += 1,
                b',' => self.values += 1,
                _ => {}
            }
        }
        if self.containers > self.limit.containers {
            return Err(TooMany(self.limit.containers, "objects and arrays"));
        }
        if self.values > self.limit.values {
            return Err(TooMany(self.limit.values, "values"));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_outside_strings_counts() {
        let limit = JsonLimit { containers: 2, values: 2 };
        assert!(limit.check(br#"[{"a":"{{,,\"[[,,\\"},1,2]"#).is_ok());
        assert!(limit.check(br#"["\\",{},{}]"#).is_err());
        assert!(limit.check(b"[1,2,3,4]").is_err());
    }
}
