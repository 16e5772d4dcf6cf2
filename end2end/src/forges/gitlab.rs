//! The calls of GitLab's REST API that merge requests need. A project, a branch and a file are each one segment.

use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{Call, Forges, Repository, Request, answer, refusal};

fn unescaped(segment: &str) -> String {
    segment.replace("%2F", "/")
}

fn merge_request(number: usize, request: &Request) -> Value {
    let state = match (&request.merged_by, request.is_closed) {
        (Some(_), _) => "merged",
        (None, true) => "closed",
        (None, false) => "opened",
    };
    let user = request.merged_by.as_ref().map(|name| json!({"username": name}));
    json!({
        "id": 900 + number, "iid": number, "state": state, "merge_user": user, "source_project_id": 3,
        "target_project_id": 3,
    })
}

fn commit(repository: &mut Repository, call: &Call) -> Option<Response> {
    let head = repository.branches.get(&call.field("branch"))?.clone();
    let mut edits = Vec::new();
    for action in call.body["actions"].as_array()? {
        let path = action["file_path"].as_str()?;
        let version = repository.commit_at(&head)?.files.get(path).map(|(_, version)| version);
        let fault = match (action["action"].as_str()?, version) {
            ("create", Some(_)) => "A file with this name already exists",
            ("update" | "delete", None) => "A file with this name doesn't exist",
            (_, Some(version)) if action.get("last_commit_id").is_some_and(|known| known != version) => {
                "The file has changed since you started editing it"
            }
            _ => "",
        };
        if !fault.is_empty() {
            return Some(refusal(400, fault));
        }
        let text = action["content"].as_str().map(|content| match action["encoding"].as_str() {
            Some("base64") => String::from_utf8(BASE64_STANDARD.decode(content).unwrap()).unwrap(),
            _ => content.into(),
        });
        edits.push((path.into(), text));
    }
    let sha = repository.add_commit(&head, &call.field("commit_message"), edits);
    repository.branches.insert(call.field("branch"), sha.clone());
    Some(answer(201, json!({"id": sha})))
}

pub fn serve(repository: &mut Repository, call: &Call) -> Option<Response> {
    if std::mem::take(&mut repository.is_limited) {
        return Some(
            (axum::http::StatusCode::TOO_MANY_REQUESTS, [("retry-after", "2")], "Retry later").into_response(),
        );
    }
    if call.token != Forges::TOKEN {
        return Some(refusal(401, "401 Unauthorized"));
    }
    let ["api", "v4", "projects", "team%2Fshop%2Fdeploy", path @ ..] = &call.segments[..] else { return None };
    Some(match (call.method, path) {
        ("GET", []) => answer(200, json!({"default_branch": "main"})),
        ("GET", ["repository", "branches", name]) => {
            let sha = repository.branches.get(&unescaped(name))?;
            answer(200, json!({"commit": {"id": sha, "message": repository.commit_at(sha)?.message}}))
        }
        ("POST", ["repository", "branches"]) if repository.branches.contains_key(&call.field("branch")) => {
            refusal(400, "Branch already exists")
        }
        ("POST", ["repository", "branches"]) => {
            repository.branches.insert(call.field("branch"), call.field("ref"));
            answer(201, json!({"name": call.field("branch")}))
        }
        ("DELETE", ["repository", "branches", name]) => {
            repository.branches.remove(&unescaped(name)).map(|_| axum::http::StatusCode::NO_CONTENT.into_response())?
        }
        ("GET", ["repository", "archive.tar.gz"]) => repository.archive(call.parameter("sha"))?,
        ("GET", ["repository", "files", path]) => {
            let (text, version) = repository.commit_at(call.parameter("ref"))?.files.get(&unescaped(path))?;
            answer(
                200,
                json!({"encoding": "base64", "content": BASE64_STANDARD.encode(text), "last_commit_id": version}),
            )
        }
        ("POST", ["repository", "commits"]) => commit(repository, call)?,
        ("GET", ["merge_requests"]) => {
            let own = (1..).zip(&repository.requests).filter(|(_, one)| one.branch == call.parameter("source_branch"));
            call.page_of(own.map(|(number, request)| merge_request(number, request)).collect())
        }
        ("POST", ["merge_requests"]) => {
            match repository.open(call.field("source_branch"), call.field("title"), call.field("description")) {
                Some(number) => answer(201, merge_request(number, &Request::default())),
                None => answer(
                    409,
                    json!({"message": ["Another open merge request already exists for this source branch"]}),
                ),
            }
        }
        ("GET" | "PUT", ["merge_requests", number]) => {
            let request = repository.request(number)?;
            request.is_closed |= call.field("state_event") == "close";
            if call.body.get("title").is_some() {
                (request.title, request.body) = (call.field("title"), call.field("description"));
            }
            answer(200, merge_request(number.parse().ok()?, request))
        }
        ("GET", ["merge_requests", number, "notes"]) => {
            call.page_of(repository.request(number)?.comments.iter().rev().map(|body| json!({"body": body})).collect())
        }
        ("POST", ["merge_requests", number, "notes"]) => {
            repository.request(number)?.comments.push(call.field("body"));
            answer(201, json!({"body": call.field("body")}))
        }
        _ => return None,
    })
}
