//! The demo's workloads: a made-up online shop.

use fastrand::Rng;
use plimsoll_model::{ContainerRole, Runtime, WorkloadId};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Pattern {
    /// Follows the shoppers: busy by day, quieter at weekends.
    Daily,
    Steady,
    Bursty,
    /// Works off a batch every half hour.
    Batches,
    Idle,
    Leak,
    OomLoop,
    Jvm,
    Throttled,
    /// Uses more on a bigger node.
    ByNodeSize,
    /// Deployed a few hours ago.
    New,
    /// Runs for some slots every so many hours; for no slots if it ends before a scrape.
    Cron {
        every_hours: i64,
        slots: i64,
    },
}

#[derive(Debug, Clone)]
pub struct Part {
    pub name: String,
    pub role: ContainerRole,
    pub injected: bool,
    pub pattern: Pattern,
    /// Millicores and MiB.
    pub request: (u32, u32),
    pub limit: (Option<u32>, Option<u32>),
    /// The share of the CPU and memory requests that it uses on a busy day.
    pub load: (f64, f64),
    pub heap: Option<Heap>,
}

/// A runtime that exports its metrics. Sizes are in MiB.
#[derive(Debug, Clone, Copy)]
pub struct Heap {
    pub runtime: Runtime,
    pub size: u32,
    pub live: u32,
}

#[derive(Debug, Clone, Copy)]
pub struct Hpa {
    pub percent: u32,
    pub min: u32,
    pub max: u32,
    /// Whether a queue's length drives it beside CPU.
    pub follows_queue: bool,
}

#[derive(Debug, Clone)]
pub struct Service {
    pub id: WorkloadId,
    pub replicas: usize,
    pub pool: &'static str,
    /// The main container comes first.
    pub parts: Vec<Part>,
    pub hpa: Option<Hpa>,
    /// The kind and name of the operator's resource that owns it.
    pub owner: Option<(&'static str, &'static str)>,
}

const ORDINARY: [(&str, Pattern, &str); 12] = [
    (
        "storefront",
        Pattern::Daily,
        "web mobile-api catalog-api cart wishlist reviews pricing promotions cms sitemap graphql-gateway \
         session-store geo-locator",
    ),
    (
        "checkout",
        Pattern::Daily,
        "orders tax shipping-quotes address-check gift-cards receipts order-events coupons returns",
    ),
    ("payments", Pattern::Daily, "gateway refunds payouts card-vault wallet invoices webhooks currency-rates"),
    ("search", Pattern::Daily, "query-api suggest spellcheck ranking synonyms facets query-log image-search trending"),
    ("identity", Pattern::Daily, "login accounts tokens consent profiles two-factor permissions device-registry"),
    (
        "fulfilment",
        Pattern::Steady,
        "inventory warehouse-sync picking carrier-labels tracking routing stock-alerts supplier-feed customs",
    ),
    (
        "messaging",
        Pattern::Bursty,
        "email sms push templates preferences bounce-handler campaigns in-app digest unsubscribe",
    ),
    (
        "analytics",
        Pattern::Bursty,
        "event-ingest sessionizer attribution dashboards funnel-api ab-tests exporter cohort-builder forecast \
         data-catalog schema-registry",
    ),
    (
        "platform",
        Pattern::Steady,
        "ingress cert-renewer dns-sync secrets-sync feature-flags config-server registry-cache rate-limiter \
         policy-agent deploy-bot",
    ),
    (
        "monitoring",
        Pattern::Steady,
        "grafana alertmanager kube-state-metrics trace-collector status-page uptime-probe log-gateway",
    ),
    (
        "staging",
        Pattern::Idle,
        "web cart orders gateway query-api login inventory email catalog-api pricing reviews tracking load-generator \
         mock-bank",
    ),
    (
        "internal-tools",
        Pattern::Idle,
        "wiki admin-console support-desk legacy-reports sql-notebook translation-ui photo-review price-import \
         old-coupon-api design-preview",
    ),
];

fn part(name: &str, pattern: Pattern, request: (u32, u32), load: (f64, f64)) -> Part {
    Part {
        name: name.into(),
        role: ContainerRole::App,
        injected: false,
        pattern,
        request,
        limit: (None, Some(request.1)),
        load,
        heap: None,
    }
}

/// `path` is `namespace/Kind/name`.
fn service(path: &str, replicas: usize, pattern: Pattern, request: (u32, u32), load: (f64, f64)) -> Service {
    let [namespace, kind, name] = path.split('/').collect::<Vec<_>>()[..] else {
        unreachable!("{path} has three parts")
    };
    let pool = match kind {
        "StatefulSet" => "memory",
        "CronJob" => "compute",
        _ if request.0 >= 2000 => "compute",
        _ => "general",
    };
    let parts = vec![part(name, pattern, request, load)];
    Service { id: WorkloadId::new(namespace, kind, name), replicas, pool, parts, hpa: None, owner: None }
}

impl Service {
    fn limited(mut self, millicores: Option<u32>, mib: Option<u32>) -> Self {
        self.parts[0].limit = (millicores, mib);
        self
    }

    fn scaled(self, percent: u32, min: u32, max: u32) -> Self {
        Self { hpa: Some(Hpa { percent, min, max, follows_queue: false }), ..self }
    }

    /// Its working set follows its heap, and not its need.
    fn running(mut self, runtime: Runtime, size: u32, live: u32) -> Self {
        let mib = (size * 4 / 3).next_multiple_of(256);
        let main = &mut self.parts[0];
        main.heap = Some(Heap { runtime, size, live });
        (main.request.1, main.limit.1, main.load.1) = (mib, Some(mib), 0.78);
        self
    }

    /// Gives some of the ordinary services an HPA or a runtime.
    fn embellished(mut self) -> Self {
        let replicas = self.replicas as u32;
        match (self.id.namespace.as_str(), self.id.name.as_str()) {
            ("checkout", "shipping-quotes") => self.running(Runtime::Jvm, 3072, 420),
            ("payments", "currency-rates") => self.running(Runtime::Go, 1536, 210),
            ("storefront", "cms") => self.running(Runtime::NodeJs, 1536, 190),
            ("search", "query-api") => {
                self.parts[0].load.0 = 0.95;
                self.scaled(70, 1, replicas)
            }
            ("messaging", "email") => {
                Self { hpa: Some(Hpa { percent: 70, min: 1, max: 12, follows_queue: true }), ..self }
            }
            ("storefront", "mobile-api" | "catalog-api" | "pricing" | "graphql-gateway")
            | ("identity", "login" | "tokens" | "profiles")
            | ("search", "suggest" | "ranking")
            | ("platform", "ingress" | "rate-limiter") => self.scaled(70, replicas, replicas * 3),
            _ => self,
        }
    }

    fn with(mut self, part: Part) -> Self {
        self.parts.push(part);
        self
    }
}

pub fn services(random: &mut Rng) -> Vec<Service> {
    let mut services = notable();
    for (namespace, pattern, names) in ORDINARY {
        for name in names.split(' ') {
            let request =
                [(100, 256), (250, 512), (250, 1024), (500, 1024), (500, 2048), (1000, 2048)][random.usize(..6)];
            let replicas = if pattern == Pattern::Idle { random.usize(1..3) } else { random.usize(2..5) };
            let load = (0.1 + 0.5 * random.f64().powi(2), 0.2 + 0.5 * random.f64());
            services.push(
                service(&format!("{namespace}/Deployment/{name}"), replicas, pattern, request, load).embellished(),
            );
        }
    }
    let proxy = Part {
        injected: true,
        limit: (None, Some(256)),
        ..part("mesh-proxy", Pattern::Daily, (100, 128), (0.25, 0.45))
    };
    let meshed = |service: &Service| service.id.namespace == "payments" && service.id.kind == "Deployment";
    services.into_iter().map(|service| if meshed(&service) { service.with(proxy.clone()) } else { service }).collect()
}

/// The workloads that each have a story.
fn notable() -> Vec<Service> {
    use Pattern::*;
    let cron = |path, every_hours, slots, request| service(path, 0, Cron { every_hours, slots }, request, (0.4, 0.35));
    let log_shipper = Part { role: ContainerRole::Sidecar, ..part("log-shipper", Steady, (200, 256), (0.1, 0.25)) };
    vec![
        service("storefront/Deployment/recommender", 6, Daily, (3000, 6144), (0.24, 0.38)),
        service("storefront/Deployment/image-resizer", 3, OomLoop, (500, 512), (0.6, 0.7)),
        service("storefront/Deployment/product-page", 8, Daily, (1000, 2048), (0.45, 0.3)).scaled(50, 2, 16),
        service("storefront/StatefulSet/redis", 3, Steady, (1000, 8192), (0.15, 0.45)),
        service("checkout/Rollout/checkout-api", 6, Daily, (2000, 4096), (0.2, 0.25))
            .with(log_shipper)
            .scaled(60, 6, 7),
        service("checkout/Deployment/basket-sync", 2, Leak, (500, 2048), (0.3, 0.8)),
        service("checkout/StatefulSet/orders-db", 3, Daily, (4000, 16384), (0.2, 0.55))
            .limited(Some(4000), Some(16384)),
        service("payments/Deployment/ledger", 4, Jvm, (2000, 6144), (0.12, 0.42)).limited(Some(3000), Some(6144)),
        service("payments/Deployment/fraud-scoring", 4, Throttled, (400, 1024), (1.3, 0.6))
            .limited(Some(500), Some(1024)),
        service("search/StatefulSet/search-index", 4, Daily, (3000, 24576), (0.3, 0.6)),
        service("search/Deployment/indexer", 2, Bursty, (1000, 1024), (0.5, 1.35)).limited(None, Some(3072)),
        service("search/Deployment/vector-api", 2, New, (1000, 4096), (0.3, 0.4)),
        service("identity/Deployment/audit-trail", 3, Daily, (100, 512), (2.6, 0.5)),
        service("messaging/Deployment/link-shortener", 2, Daily, (250, 256), (0.4, 0.93)),
        service("messaging/StatefulSet/rabbitmq", 3, Daily, (1000, 4096), (0.3, 0.3)),
        Service {
            owner: Some(("Kafka", "events")),
            ..service("analytics/StatefulSet/events-kafka", 3, Daily, (2000, 12288), (0.35, 0.6))
        },
        service("analytics/Deployment/stream-enricher", 5, Batches, (2000, 4096), (0.45, 0.3)).scaled(50, 1, 12),
        service("monitoring/StatefulSet/prometheus", 2, Steady, (2000, 16384), (0.45, 0.7)),
        service("monitoring/DaemonSet/log-agent", 0, ByNodeSize, (200, 512), (0.5, 0.7)),
        service("monitoring/DaemonSet/node-exporter", 0, Steady, (100, 128), (0.1, 0.2)),
        service("kube-system/DaemonSet/kube-proxy", 0, Steady, (100, 128), (0.08, 0.3)),
        service("kube-system/Deployment/coredns", 3, Daily, (100, 128), (0.35, 0.4)),
        service("kube-system/Deployment/metrics-server", 2, Steady, (100, 256), (0.2, 0.4)),
        service("staging/StatefulSet/orders-db", 1, Idle, (2000, 8192), (0.1, 0.2)),
        service("internal-tools/Deployment/model-playground", 2, Idle, (4000, 8192), (0.1, 0.15)),
        cron("analytics/CronJob/nightly-rollup", 24, 14, (8000, 16384)),
        cron("analytics/CronJob/hourly-metrics", 1, 2, (2000, 4096)),
        cron("payments/CronJob/reconciliation", 6, 4, (1000, 4096)),
        cron("search/CronJob/full-reindex", 168, 10, (4000, 8192)),
        cron("fulfilment/CronJob/stock-report", 12, 3, (500, 2048)),
        cron("platform/CronJob/database-backup", 24, 6, (1000, 2048)),
        cron("platform/CronJob/token-refresh", 1, 0, (100, 128)),
    ]
}
