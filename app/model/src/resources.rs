use std::iter::Sum;
use std::ops::{Add, Mul, Sub};

use serde::{Deserialize, Serialize};

use crate::{Field, Quantities, format};

pub const MIB: f64 = 1024.0 * 1024.0;
pub const GIB: f64 = 1024.0 * MIB;

/// One container's requests and limits. `None` is "not set".
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Resources {
    pub cpu_request_cores: Option<f64>,
    pub cpu_limit_cores: Option<f64>,
    pub memory_request_bytes: Option<u64>,
    pub memory_limit_bytes: Option<u64>,
}

impl Resources {
    pub fn memory_request(&self) -> Option<f64> {
        self.memory_request_bytes.map(|bytes| bytes as f64)
    }

    pub fn memory_limit(&self) -> Option<f64> {
        self.memory_limit_bytes.map(|bytes| bytes as f64)
    }

    /// What the scheduler reserves: nothing for a request that is not set.
    pub fn requests(&self) -> Amount {
        Amount { cores: self.cpu_request_cores.unwrap_or(0.0), bytes: self.memory_request().unwrap_or(0.0) }
    }

    /// Nothing for a limit that is not set.
    pub fn limits(&self) -> Amount {
        Amount { cores: self.cpu_limit_cores.unwrap_or(0.0), bytes: self.memory_limit().unwrap_or(0.0) }
    }

    /// The values that are set, as a manifest spells them.
    pub fn quantities(&self) -> Quantities {
        let values = [
            self.cpu_request_cores.map(format::cpu_quantity),
            self.cpu_limit_cores.map(format::cpu_quantity),
            self.memory_request_bytes.map(format::memory_quantity),
            self.memory_limit_bytes.map(format::memory_quantity),
        ];
        Field::ALL.iter().zip(values).filter_map(|(&field, value)| Some((field, value?))).collect()
    }

    /// All four values in the order of [`Field`], with `unset` for a missing one.
    pub fn spelled(&self, unset: &str) -> [String; 4] {
        let mut quantities = self.quantities();
        std::array::from_fn(|index| quantities.remove(&Field::ALL[index]).unwrap_or_else(|| unset.into()))
    }

    pub fn is_guaranteed(&self) -> bool {
        self.cpu_limit_cores.is_some_and(|limit| limit > 0.0 && self.cpu_request_cores == Some(limit))
            && self.memory_limit_bytes.is_some_and(|limit| limit > 0 && self.memory_request_bytes == Some(limit))
    }
}

/// An amount of CPU and memory.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Amount {
    pub cores: f64,
    pub bytes: f64,
}

impl Amount {
    /// Allows for rounding in sums of millicores.
    pub fn fits(self, room: Self) -> bool {
        self.cores <= room.cores + 1e-9 && self.bytes <= room.bytes
    }

    pub fn min(self, other: Self) -> Self {
        Self { cores: self.cores.min(other.cores), bytes: self.bytes.min(other.bytes) }
    }

    pub fn describe(self) -> String {
        format!("{} and {}", format::cpu(self.cores), format::bytes(self.bytes))
    }

    pub fn max(self, other: Self) -> Self {
        Self { cores: self.cores.max(other.cores), bytes: self.bytes.max(other.bytes) }
    }
}

impl Add for Amount {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { cores: self.cores + other.cores, bytes: self.bytes + other.bytes }
    }
}

impl Sub for Amount {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self + other * -1.0
    }
}

impl Mul<f64> for Amount {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        Self { cores: self.cores * factor, bytes: self.bytes * factor }
    }
}

impl Sum for Amount {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::default(), Add::add)
    }
}
