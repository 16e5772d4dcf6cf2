//! Running one hook. A Scaler's author gets none of Plimsoll's reach: see docs/scalers.md.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::api::core::v1::{Pod, Secret};
use plimsoll_cluster::{Address, Cluster, ClusterError, ClusterResult, Json, Kind, PodFields, Write};
use plimsoll_common::random::digest;
use plimsoll_common::with_causes;
use reqwest::{Certificate, Client, Method, RequestBuilder, Url};
use serde_json::{Value, json};

use super::resource::{Hook, Http, Operation, Recipients, Step};
use super::target::Target;

/// What a Secret or CronJob must be labelled, by someone who may edit it, before a hook can use it.
const CONSENT: &str = "plimsoll.io/scaler-hooks";
const MOST_ANSWER_BYTES: usize = 1 << 20;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Call<'a> {
    pub cluster: &'a dyn Cluster,
    pub allowed_hosts: &'a [String],
    pub scaler: &'a Value,
    pub target: &'a Target,
    pub operation: &'a Operation,
    pub hook: &'a Hook,
}

enum Answer {
    Done,
    /// It was accepted, and its state is now polled.
    Called,
    Again,
}

pub async fn consenting(cluster: &dyn Cluster, scaler: &Value, kind: Kind, name: &str) -> ClusterResult<Value> {
    let refusal = ClusterError::Refused(format!("there is no {} {name} labelled {CONSENT}=true", kind.kind));
    let object = cluster.get(&Address { kind, namespace: scaler.namespace().into(), name: name.into() }).await?;
    object.filter(|object| object.label(CONSENT) == Some("true")).ok_or(refusal)
}

impl Call<'_> {
    /// The same for every repeat of this hook in this operation.
    fn key(&self, part: &str) -> String {
        let Operation { id, phase, step, .. } = self.operation;
        digest(&format!("{:?} {id} {phase:?} {} {part}", self.scaler.uid(), step.hook))[..24].into()
    }

    /// Whether the hook is done. `step` remembers the pods that are.
    pub async fn run(&self, step: &mut Step) -> Result<bool, String> {
        let Some(http) = &self.hook.http else { return self.run_job().await };
        let secret = match &http.secret_name {
            Some(name) => {
                consenting(self.cluster, self.scaler, Kind::SECRET, name).await.map_err(|cause| cause.to_string())?
            }
            None => Value::Null,
        };
        let recipients: Vec<_> = match http.recipients() {
            // A pod that has gone, or never started, has nothing to give up.
            Some(Recipients::Each) => {
                let present = self.operation.pods.iter().filter_map(|member| self.target.pod(member));
                present.filter(|pod| pod.phase() != "Pending").map(|pod| (pod.name(), Some(pod))).collect()
            }
            Some(Recipients::One) => {
                let stays = |pod: &&Pod| pod.is_ready() && !self.operation.pod_names().contains(&pod.name());
                vec![("", Some(self.target.staying().find(stays).ok_or("no pod that stays is ready")?))]
            }
            None => vec![("", None)],
        };
        let open: Vec<_> =
            recipients.into_iter().filter(|(name, _)| !step.done.iter().any(|done| done == name)).collect();
        let asked = open
            .iter()
            .map(|&(name, pod)| self.ask(http, &secret, pod, step.called.iter().any(|called| called == name)));
        let answers = join_all(asked).await;
        let mut error = None;
        let mut is_done = true;
        for (&(name, _), answer) in open.iter().zip(answers) {
            is_done &= matches!(answer, Ok(Answer::Done));
            match answer {
                Ok(Answer::Done) => step.done.push(name.into()),
                Ok(Answer::Called) => step.called.push(name.into()),
                Ok(Answer::Again) => {}
                Err(cause) => error = Some(if name.is_empty() { cause } else { format!("pod {name}: {cause}") }),
            }
        }
        error.map_or(Ok(is_done), Err)
    }

    fn filled(&self, text: &str, pod: Option<&Pod>) -> String {
        let ip = pod.and_then(Pod::ip).unwrap_or_default();
        let values = [
            ("{podIP}", if ip.contains(':') { format!("[{ip}]") } else { ip.into() }),
            ("{podName}", pod.map_or("", Pod::name).into()),
            ("{namespace}", self.scaler.namespace().into()),
            ("{pods}", self.operation.pod_names().join(",")),
            ("{from}", self.operation.from.to_string()),
            ("{to}", self.operation.to.to_string()),
        ];
        values.iter().fold(text.to_owned(), |text, (name, value)| text.replace(name, value))
    }

    /// A call to a pod goes to that pod's address, whatever name the URL gives for TLS.
    fn client(&self, url: &Url, pod: Option<&Pod>, authority: Option<Vec<u8>>) -> Result<Client, String> {
        let is_allowed =
            |host: &str| self.allowed_hosts.iter().any(|allowed_host| allowed_host.trim().eq_ignore_ascii_case(host));
        let host = url
            .host_str()
            .filter(|_| matches!(url.scheme(), "http" | "https"))
            .ok_or("the URL must be http or https")?;
        let mut builder =
            Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).connect_timeout(CONNECT_TIMEOUT);
        match pod.map(|pod| {
            (pod.ip().unwrap_or_default(), pod.spec.as_ref().and_then(|spec| spec.host_network) == Some(true))
        }) {
            None if is_allowed(host) => {}
            None => return Err(format!("host {host} is not in --allow-hook-host")),
            Some((ip, true)) if !is_allowed(ip) => {
                return Err(format!("it shares its node's network, and {ip} is not in --allow-hook-host"));
            }
            Some((ip, _)) => {
                let ip: IpAddr = ip.parse().map_err(|_| "it has no address")?;
                match url.domain() {
                    Some(name) => builder = builder.resolve(name, SocketAddr::new(ip, 0)),
                    None if host.trim_matches(['[', ']']).parse() == Ok(ip) => {}
                    None => return Err(format!("{host} is not its address")),
                }
            }
        }
        if let Some(pem) = authority {
            builder = builder
                .tls_certs_only(Certificate::from_pem_bundle(&pem).map_err(|_| "the Secret's ca.crt is not PEM")?);
        }
        builder.build().map_err(|cause| with_causes(&cause))
    }

    pub fn request(
        &self,
        http: &Http,
        secret: &Value,
        pod: Option<&Pod>,
        is_polling: bool,
    ) -> Result<RequestBuilder, String> {
        let fill = |text: &str| self.filled(text, pod);
        let until = http.until.as_ref().filter(|_| is_polling);
        let url = fill(until.and_then(|until| until.url.as_ref()).unwrap_or(&http.url));
        let url = Url::parse(&url).map_err(|cause| format!("the URL cannot be read: {cause}"))?;
        let data = secret.read::<Secret>().data.unwrap_or_default();
        let bytes = |key: &str| data.get(key).map(|bytes| bytes.0.clone());
        let text = |key| Some(String::from_utf8_lossy(&bytes(key)?).trim_end().to_owned());
        let method: Method = if is_polling {
            Method::GET
        } else {
            http.method.as_deref().unwrap_or("POST").parse().map_err(|_| "the method is unknown")?
        };

        let mut request = self.client(&url, pod, bytes("ca.crt"))?.request(method.clone(), url);
        request = http.headers.iter().fold(request, |request, (name, value)| request.header(name, fill(value)));
        request = request.header("idempotency-key", self.key(pod.map_or("", Pod::name)));
        request = match (text("token"), text("username")) {
            (Some(token), _) => request.bearer_auth(token),
            (_, Some(name)) => request.basic_auth(name, text("password")),
            _ => request,
        };
        if method != Method::GET {
            let Operation { from, to, .. } = self.operation;
            let facts = json!({
                "namespace": self.scaler.namespace(), "scaler": self.scaler.name(), "from": from, "to": to,
                "pods": self.operation.pod_names()
            });
            request = request.body(http.body.as_deref().map_or(facts.to_string(), fill));
            if !http.headers.keys().any(|name| name.eq_ignore_ascii_case("content-type")) {
                request = request.header("content-type", "application/json");
            }
        }
        Ok(request)
    }

    async fn ask(&self, http: &Http, secret: &Value, pod: Option<&Pod>, is_polling: bool) -> Result<Answer, String> {
        let request = self.request(http, secret, pod, is_polling)?;
        let until = http.until.as_ref().filter(|_| is_polling);
        let fill = |text: &str| self.filled(text, pod);
        // Neither the address nor the answer goes into a message: both may hold secrets.
        let failure = |cause: reqwest::Error| with_causes(&cause.without_url());
        let mut response = request.send().await.map_err(failure)?;
        match (response.status().as_u16(), until) {
            (202, _) if http.until.is_none() || is_polling => Ok(Answer::Again),
            (200..300, None) => Ok(if http.until.is_some() { Answer::Called } else { Answer::Done }),
            (200..300, Some(until)) => {
                let mut body = Vec::new();
                while let Some(chunk) =
                    response.chunk().await.map_err(failure)?.filter(|_| body.len() < MOST_ANSWER_BYTES)
                {
                    body.extend(chunk);
                }
                Ok(if String::from_utf8_lossy(&body).contains(&fill(&until.body_contains)) {
                    Answer::Done
                } else {
                    Answer::Again
                })
            }
            (status, _) => Err(format!("it answered {status}")),
        }
    }

    /// Each attempt has a Job of its own, so that an old failure fails nothing new.
    fn job_address(&self) -> Address {
        let stem: String = self.scaler.name().chars().take(36).collect();
        let name =
            format!("{}-{}", stem.trim_end_matches(['.', '-']), self.key(&self.operation.step.failures.to_string()));
        Address { kind: Kind::JOB, namespace: self.scaler.namespace().into(), name }
    }

    async fn run_job(&self) -> Result<bool, String> {
        let address = self.job_address();
        let job = match self.cluster.get(&address).await {
            // Another attempt would run beside this one.
            Err(ClusterError::Unreachable(_)) => return Ok(false),
            read => read.map_err(|cause| cause.to_string())?,
        };
        if let Some(job) = job {
            let is = |name: &str| job.has_condition(name);
            return if is("Failed") { Err(format!("Job {} failed", address.name)) } else { Ok(is("Complete")) };
        }
        let job = self.job().await.map_err(|cause| cause.to_string())?;
        match self.cluster.create(job, Write::Real).await {
            Ok(_) | Err(ClusterError::Conflict | ClusterError::Unreachable(_)) => Ok(false),
            Err(cause) => Err(cause.to_string()),
        }
    }

    /// The Job to create for this attempt.
    pub async fn job(&self) -> ClusterResult<Value> {
        let address = self.job_address();
        let source = self.hook.job.as_ref().ok_or(ClusterError::Refused("it has neither http nor job".into()))?;
        let cron_job = consenting(self.cluster, self.scaler, Kind::CRON_JOB, &source.cron_job_name).await?;
        // It stays JSON, so that fields which are newer than Plimsoll reach the Job.
        let mut spec =
            plimsoll_changes::objects::field(&cron_job, &["spec", "jobTemplate", "spec"].map(String::from)).clone();
        let labels = spec["template"].labels();
        let is_met = |rule: &str| {
            rule.split_once('=').is_none_or(|(key, value)| labels.get(key).is_some_and(|label| label == value))
        };
        if self.target.selector().contains('=') && self.target.selector().split(',').all(is_met) {
            return Err(ClusterError::Refused("its pods would match the target's selector".into()));
        }
        let facts = [
            ("SCALER_FROM", "{from}"),
            ("SCALER_TO", "{to}"),
            ("SCALER_PODS", "{pods}"),
            ("SCALER_SOURCE", &source.cron_job_name),
        ];
        let facts = facts.map(|(name, value)| json!({"name": name, "value": self.filled(value, None)}));
        for container in spec["template"]["spec"]["containers"].as_array_mut().into_iter().flatten() {
            container["env"] = facts.iter().chain(container["env"].items()).cloned().collect();
        }
        // Long enough for a restart of Plimsoll to find the outcome.
        spec["ttlSecondsAfterFinished"] = 86_400.into();
        let owner = json!({
            "apiVersion": Kind::SCALER.api_version, "kind": "Scaler", "name": self.scaler.name(),
            "uid": self.scaler.uid()
        });
        let metadata = json!({"name": address.name, "namespace": address.namespace, "ownerReferences": [owner]});
        Ok(json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}))
    }

    /// Ends its Job, if it has one.
    pub async fn cancel(&self) -> Result<(), ClusterError> {
        match self.cluster.get(&self.job_address()).await {
            Ok(Some(job)) if self.hook.job.is_some() => self.cluster.delete(&job).await,
            _ => Ok(()),
        }
    }
}
