// The page that checks new posts. Each check is a job on the server, whose progress is shown until it ends.

const POLL_EVERY_MS = 300;
// Files grow by a third as they are encoded, and must then fit the limit on a request.
const MAX_UPLOAD_BYTES = 24e6;

const asDataUrl = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(new Error(`${file.name} cannot be read.`));
    reader.readAsDataURL(file);
  });

async function call(address, options) {
  const response = await fetch(address, options).catch(() => Promise.reject(new Error("Is xpose serve still running?")));
  const reply = await response.json();
  if (reply.error) throw new Error(reply.error);
  return reply;
}

async function checked(address, body, show) {
  let job = await call(address, { method: "POST", body, headers: { Prefer: "respond-async" } });
  while (job.status !== "done") {
    show(job);
    await new Promise((resolve) => setTimeout(resolve, POLL_EVERY_MS));
    job = await call(`/api/jobs/${job.id}`);
  }
  return job.posts;
}

export function setUpCatchingUp(form, follow) {
  const words = form.querySelector("[role=status]");
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    form.querySelector("button").disabled = true;
    try {
      await checked("/api/outdated", null, ({ done, total }) => (words.textContent = `${done} of ${total} done…`));
      if (form.isConnected) follow(location.href);
    } catch (error) {
      words.textContent = error.message;
      form.querySelector("button").disabled = false;
    }
  });
}

function gatherPhotos(form) {
  const photos = new Map();
  const add = (files) => {
    for (const file of files) {
      const item = form.querySelector("template").content.firstElementChild.cloneNode(true);
      item.querySelector(file.type.startsWith("video/") ? "img" : "video").remove();
      Object.assign(item.firstElementChild, { src: URL.createObjectURL(file), alt: file.name });
      item.querySelector("button").onclick = () => photos.delete(item) && item.remove();
      photos.set(item, file);
      form.querySelector(".previews").append(item);
    }
  };
  form.photos.addEventListener("change", () => {
    add(form.photos.files);
    form.photos.value = "";
  });
  document.onpaste = (event) => form.isConnected && add(event.clipboardData.files);
  form.addEventListener("dragover", (event) => event.preventDefault());
  form.addEventListener("drop", (event) => {
    if (event.dataTransfer.files.length) event.preventDefault();
    add(event.dataTransfer.files);
  });
  return photos;
}

export function setUpChecking(form, follow) {
  const upload = document.querySelector("#upload");
  const card = document.querySelector("#progress");
  const [words, bar] = card.children;
  const photos = gatherPhotos(form);

  const show = ({ step, done, total }) => {
    const count = total > 1 ? `${done} of ${total} posts done. ` : "";
    words.textContent = `${count}${step ?? "Starting"}…`;
    if (total > 1) Object.assign(bar, { max: total, value: done });
    else bar.removeAttribute("value");
  };
  const onSubmit = (source, task) =>
    source.addEventListener("submit", async (event) => {
      event.preventDefault();
      source.after(card);
      card.className = "card";
      card.hidden = bar.hidden = false;
      form.inert = upload.inert = true;
      show({});
      card.scrollIntoView({ block: "nearest" });
      try {
        const address = await task();
        if (card.isConnected) follow(new URL(address, location).href);
      } catch (error) {
        words.textContent = error.message;
        card.className = "notice";
        bar.hidden = true;
      }
      form.inert = upload.inert = false;
    });

  onSubmit(form, async () => {
    if (!form.text.value.trim() && !photos.size) throw new Error("Give the post's text, a link or a photo.");
    if ([...photos.values()].reduce((sum, file) => sum + file.size, 0) > MAX_UPLOAD_BYTES)
      throw new Error("These files have over 24 MB. Give a shorter clip, or a link to it.");
    const image = await Promise.all([...photos.values()].map(asDataUrl));
    const link = !image.length && form.text.value.trim().match(/^https?:\/\/\S+$/)?.[0];
    const post = { ...(link ? { link } : { text: form.text.value, image }), posted_at: form.posted_at.value || null };
    const [result] = await checked("/api/check", JSON.stringify({ posts: [post] }), show);
    if (!result.post_id) throw new Error(result.problems.join("\n"));
    return `/post?${new URLSearchParams({ id: result.post_id })}`;
  });
  onSubmit(upload, async () => {
    const [file] = upload.table.files;
    const posts = await checked(`/api/files?${new URLSearchParams({ name: file.name })}`, file, show);
    const unread = posts.filter((post) => !post.post_id).flatMap((post) => post.problems);
    if (!unread.length) return "/";
    const others = `The other ${posts.length - unread.length} are in the queue.`;
    throw new Error([`${unread.length} of the rows could not be read. ${others}`, ...unread.slice(0, 10)].join("\n"));
  });
}
