//! How recommenders would have done on past usage.

use crate::{format, keyed_enum, records};

keyed_enum! {
    Contender {
        Steady = ("steady", "Plimsoll steady"),
        Follow = ("follow", "Plimsoll follow"),
        Vpa = ("vpa", "VPA, daily"),
        VpaHourly = ("vpa-hourly", "VPA, hourly"),
        Krr = ("krr", "KRR"),
        Kruize = ("kruize", "Kruize"),
    }
}

records! {
    /// Slack is the mean of what was set and not used, summed over the series. The rest are shares.
    pub struct Score {
        pub model: Contender,
        pub series: usize,
        pub cpu_slack_cores: f64,
        /// Of the samples, those above the request.
        pub cpu_overrun: f64,
        /// Of all usage, what lay above the request.
        pub cpu_shortfall: f64,
        pub memory_request_slack_bytes: f64,
        pub memory_days_over_request: f64,
        pub memory_limit_slack_bytes: f64,
        pub memory_days_over_limit: f64,
        pub changes_a_day: f64,
    }

    /// How advice did that was applied once and then left alone.
    pub struct HeldScore {
        pub model: Contender,
        pub series: usize,
        /// The mean. It is 14 where the series are long enough.
        pub days_held: f64,
        pub cpu_slack_cores: f64,
        /// Of the samples, those above the request.
        pub cpu_overrun: f64,
        pub memory_request_slack_bytes: f64,
        /// Of the series, those with a sample above the memory request.
        pub series_over_request: f64,
        pub series_over_limit: f64,
    }

    pub struct Backtest {
        pub container: String,
        pub scores: Vec<Score>,
        pub held: Vec<HeldScore>,
    }
}

fn share(share: f64) -> String {
    format!("{:.2}%", share * 100.0)
}

impl HeldScore {
    /// Those that start with `#` are over numbers.
    pub const HEADINGS: [&str; 7] = [
        "Applied once",
        "#Days held",
        "#CPU slack",
        "#Overrun",
        "#Memory slack",
        "#Series over request",
        "#Series over limit",
    ];

    pub fn cells(&self) -> [String; 7] {
        // A value that is applied once has no pace.
        let name = match self.model {
            Contender::Steady => "Plimsoll",
            Contender::Vpa => "VPA",
            other => other.label(),
        };
        [
            name.into(),
            format::decimal(self.days_held, 1),
            format::cpu(self.cpu_slack_cores),
            share(self.cpu_overrun),
            format::bytes(self.memory_request_slack_bytes),
            share(self.series_over_request),
            share(self.series_over_limit),
        ]
    }
}

impl Score {
    /// Those that start with `#` are over numbers.
    pub const HEADINGS: [&str; 9] = [
        "Recommender",
        "#CPU slack",
        "#Overrun",
        "#Shortfall",
        "#Memory slack",
        "#Days over request",
        "#Slack to limit",
        "#Days over limit",
        "#Changes a day",
    ];

    pub fn cells(&self) -> [String; 9] {
        [
            self.model.label().into(),
            format::cpu(self.cpu_slack_cores),
            share(self.cpu_overrun),
            share(self.cpu_shortfall),
            format::bytes(self.memory_request_slack_bytes),
            share(self.memory_days_over_request),
            format::bytes(self.memory_limit_slack_bytes),
            share(self.memory_days_over_limit),
            format!("{:.1}", self.changes_a_day),
        ]
    }
}
