// Pages come from the server. This sends their forms to the REST API, and runs the test chat.
"use strict";

const headers = { "X-CSRF-Token": document.querySelector("meta[name=csrf]").content };

function complain(message) {
  const alert = document.querySelector("#alert");
  alert.textContent = message;
  alert.hidden = !message;
}

async function request(route, body) {
  const [method, url] = route.split(" ");
  const response = await fetch(url, {
    method,
    headers: { ...headers, "Content-Type": "application/json" },
    body: JSON.stringify(body),
  });
  if (!response.ok) throw new Error((await response.json()).message);
  return response;
}

// A field named "a.b" nests, one named "a[]" is a list, and an empty optional one is null.
function fieldsOf(form) {
  const body = JSON.parse(form.dataset.body || "{}");
  for (const field of form.querySelectorAll("[name]")) {
    const [name, inner] = field.name.replace("[]", "").split(".");
    if (field.name.endsWith("[]")) {
      body[name] ??= [];
      if (field.type !== "checkbox" || field.checked) body[name].push(field.value);
      continue;
    }
    const value = field.type === "checkbox" ? field.checked : field.value || (field.required ? "" : null);
    if (inner) (body[name] ??= {})[inner] = value;
    else body[name] = value;
  }
  return body;
}

function upload(url, file, bar) {
  return new Promise((resolve, reject) => {
    const form = new FormData(), sending = new XMLHttpRequest();  // fetch reports no progress
    form.append("file", file);
    sending.open("POST", url);
    sending.responseType = "json";
    sending.setRequestHeader("X-CSRF-Token", headers["X-CSRF-Token"]);
    sending.upload.onprogress = (event) => (bar.value = event.loaded / event.total);
    sending.upload.onload = () => bar.removeAttribute("value");  // now it is being read
    sending.onload = () => (sending.status === 200 ? resolve() : reject(new Error(sending.response?.message)));
    sending.onerror = () => reject(new Error(file.name));
    sending.send(form);
  });
}

async function uploadAll(form) {
  const bar = form.querySelector("progress"), failures = [];
  bar.hidden = false;
  for (const file of form.querySelector("[type=file]").files) {
    await upload(form.dataset.upload, file, bar).catch((error) => failures.push(error.message));
  }
  sessionStorage.complaint = failures.join("\n");
  location.reload();
}

async function ask(form) {
  const message = form.elements.message.value;
  const turn = document.querySelector("#turn").content.firstElementChild.cloneNode(true);
  const answer = turn.querySelector(".answer");
  form.dataset.id ??= (await (await request("POST /api/application/chat/open", { id: form.dataset.chat })).json()).data;
  const response = await request(`POST /api/application/chat_message/${form.dataset.id}`, { message });
  form.reset();
  turn.querySelector(".question").textContent = message;
  document.querySelector("#turns").append(turn);

  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", chunk; !(chunk = await reader.read()).done; ) {
    const frames = (rest + chunk.value).split("\n\n");
    rest = frames.pop();
    for (const event of frames.map((frame) => JSON.parse(frame.slice("data: ".length)))) {
      answer.textContent = event.is_end ? event.text : answer.textContent + event.content;
      if (event.is_end && event.operate) offerVotes(turn, `${form.dataset.id}/chat_record/${event.id}`);
      turn.parentElement.scrollTop = turn.parentElement.scrollHeight;
    }
  }
}

function offerVotes(turn, record) {
  const buttons = turn.querySelectorAll("[data-vote]");
  for (const button of buttons) {
    button.hidden = false;
    button.onclick = async () => {
      const again = button.ariaPressed === "true";
      try {
        await request(`PUT /api/application/chat/${record}/vote`, { vote_status: again ? "-1" : button.dataset.vote });
        buttons.forEach((other) => (other.ariaPressed = other === button && !again));
      } catch (error) {
        complain(error.message);
      }
    };
  }
}

async function send(form) {
  if (form.dataset.confirm && !confirm(form.dataset.confirm)) return;
  await request(form.dataset.api, fieldsOf(form));
  if (form.dataset.next) location.assign(form.dataset.next);
  else location.reload();
}

document.addEventListener("submit", async (event) => {
  const form = event.target, { api, chat, upload } = form.dataset;
  if (!(api || chat || upload)) return;
  event.preventDefault();
  const button = form.querySelector("button");
  button.disabled = true;
  complain("");
  await (api ? send : chat ? ask : uploadAll)(form).catch((error) => complain(error.message));
  button.disabled = false;
});

document.addEventListener("keydown", (event) => {
  const typing = event.target.closest("input, textarea, select");
  if (typing && event.key === "Enter" && (event.ctrlKey || event.metaKey)) return typing.form.requestSubmit();
  if (typing || event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  const target = document.querySelector(`[data-key="${CSS.escape(event.key)}"]`);
  if (!target) return;
  event.preventDefault();
  target.matches("textarea") ? target.focus() : target.click();
});

complain(sessionStorage.complaint || "");
delete sessionStorage.complaint;
