//! The calls of GitHub's REST API that pull requests need.

use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use super::{Call, Forges, Repository, Request, answer, refusal};
use crate::run;

const APP_TOKEN: &str = "ghs_stand-in";

/// Signed with the App's key, issued in the past, and for ten minutes at most.
fn is_app(repository: &Repository, token: &str) -> Option<()> {
    let (signed, signature) = token.rsplit_once('.')?;
    let claims: Value = serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(signed.split_once('.')?.1).ok()?).ok()?;
    std::fs::write(repository.folder.join("signature"), BASE64_URL_SAFE_NO_PAD.decode(signature).ok()?).ok()?;
    let verify = ["openssl", "dgst", "-sha256", "-prverify", "app.pem", "-signature", "signature"];
    run(&repository.folder, &verify, signed).ok()?;
    let now = jiff::Timestamp::now().as_second();
    let is_current = claims["iat"].as_i64()? <= now && (now..now + 600).contains(&claims["exp"].as_i64()?);
    (is_current && claims["iss"] == Forges::APP).then_some(())
}

fn pull(number: usize, request: &Request) -> Value {
    let state = if request.is_closed { "closed" } else { "open" };
    json!({"number": number, "state": state, "head": {"ref": request.branch}})
}

pub fn serve(repository: &mut Repository, call: &Call) -> Option<Response> {
    if std::mem::take(&mut repository.is_limited) {
        let reset = (jiff::Timestamp::now().as_second() + 3).to_string();
        let headers = [("x-ratelimit-remaining", "0".to_owned()), ("x-ratelimit-reset", reset)];
        return Some((headers, refusal(403, "API rate limit exceeded")).into_response());
    }
    match (call.method, &call.segments[..]) {
        // It is sent to with no credentials but those in the address.
        ("GET", ["_codeload", sha]) if call.token.is_empty() => repository.archive(sha),
        ("GET", ["api", "v3", "repos", "team", "deploy", "installation"]) => Some(
            is_app(repository, call.token).map_or(refusal(401, "Bad credentials"), |()| answer(200, json!({"id": 7}))),
        ),
        ("POST", ["api", "v3", "app", "installations", "7", "access_tokens"]) => {
            is_app(repository, call.token).map(|()| answer(201, json!({"token": APP_TOKEN})))
        }
        _ if ![Forges::TOKEN, APP_TOKEN].contains(&call.token) => Some(refusal(401, "Bad credentials")),
        (_, ["api", "v3", "repos", "team", "deploy", "git", rest @ ..]) => database(repository, call, rest),
        (_, ["api", "v3", "repos", "team", "deploy", rest @ ..]) => content(repository, call, rest),
        _ => None,
    }
}

fn database(repository: &mut Repository, call: &Call, path: &[&str]) -> Option<Response> {
    Some(match (call.method, path) {
        ("GET", ["commits", sha]) => repository.commit_at(sha).map(|_| answer(200, json!({"tree": {"sha": sha}})))?,
        ("POST", ["trees"]) => {
            let mut edits = Vec::new();
            for entry in call.body["tree"].as_array()? {
                if entry.get("sha").is_some() == entry.get("content").is_some() || entry["mode"] != "100644" {
                    return Some(refusal(422, "Must supply either tree.sha or tree.content, and a valid tree.mode"));
                }
                edits.push((entry["path"].as_str()?.into(), entry["content"].as_str().map(str::to_owned)));
            }
            answer(201, json!({"sha": repository.add_commit(&call.field("base_tree"), "", edits)}))
        }
        ("POST", ["commits"]) => {
            let sha = repository.add_commit(&call.field("tree"), &call.field("message"), Vec::new());
            repository.commits.last_mut()?.parent = call.body["parents"][0].as_str()?.into();
            answer(201, json!({"sha": sha}))
        }
        ("POST", ["refs"]) => match call.field("ref").strip_prefix("refs/heads/")? {
            name if repository.branches.contains_key(name) => refusal(422, "Reference already exists"),
            name => {
                repository.branches.insert(name.into(), call.field("sha"));
                answer(201, json!({"ref": call.field("ref")}))
            }
        },
        ("PATCH", ["refs", "heads", name @ ..]) => {
            let parent = repository.commit_at(&call.field("sha"))?.parent.clone();
            let head = repository.branches.get_mut(&name.join("/"))?;
            if *head != parent && call.body["force"] != true {
                return Some(refusal(422, "Update is not a fast forward"));
            }
            *head = call.field("sha");
            answer(200, json!({"object": {"sha": head}}))
        }
        ("DELETE", ["refs", "heads", name @ ..]) => match repository.branches.remove(&name.join("/")) {
            Some(_) => axum::http::StatusCode::NO_CONTENT.into_response(),
            None => refusal(422, "Reference does not exist"),
        },
        _ => return None,
    })
}

fn content(repository: &mut Repository, call: &Call, path: &[&str]) -> Option<Response> {
    Some(match (call.method, path) {
        ("GET", []) => answer(200, json!({"default_branch": "main"})),
        ("GET", ["branches", name @ ..]) => {
            let sha = repository.branches.get(&name.join("/"))?;
            answer(200, json!({"commit": {"sha": sha, "commit": {"message": repository.commit_at(sha)?.message}}}))
        }
        ("GET", ["tarball", sha]) => {
            (axum::http::StatusCode::FOUND, [("location", format!("/_codeload/{sha}"))]).into_response()
        }
        ("GET", ["contents", path @ ..]) => {
            let (text, version) = repository.commit_at(call.parameter("ref"))?.files.get(&path.join("/"))?;
            let encoded = BASE64_STANDARD.encode(text);
            let lines = encoded.as_bytes().chunks(60).map(|line| String::from_utf8_lossy(line) + "\n");
            answer(200, json!({"encoding": "base64", "content": String::from_iter(lines), "sha": version}))
        }
        ("GET", ["pulls"]) => {
            // A head without its owner filters nothing.
            let head = call.parameter("head").strip_prefix("team:");
            let is_listed = |request: &Request| {
                head.is_none_or(|head| request.branch == head)
                    && (!request.is_closed || call.parameter("state") == "all")
            };
            let all = (1..).zip(&repository.requests).filter(|(_, request)| is_listed(request));
            call.page_of(all.map(|(number, request)| pull(number, request)).collect())
        }
        ("POST", ["pulls"]) => match repository.open(call.field("head"), call.field("title"), call.field("body")) {
            Some(number) => answer(201, json!({"number": number})),
            None => refusal(422, "Validation Failed"),
        },
        ("GET" | "PATCH", ["pulls", number]) => {
            let request = repository.request(number)?;
            request.is_closed |= call.field("state") == "closed";
            if call.body.get("title").is_some() {
                (request.title, request.body) = (call.field("title"), call.field("body"));
            }
            let mut pull = pull(number.parse().ok()?, request);
            pull["merged"] = request.merged_by.is_some().into();
            pull["merged_by"] = json!(request.merged_by.as_ref().map(|login| json!({"login": login})));
            answer(200, pull)
        }
        ("GET", ["issues", number, "comments"]) => {
            call.page_of(repository.request(number)?.comments.iter().map(|body| json!({"body": body})).collect())
        }
        ("POST", ["issues", number, "comments"]) => {
            repository.request(number)?.comments.push(call.field("body"));
            answer(201, json!({"body": call.field("body")}))
        }
        _ => return None,
    })
}
