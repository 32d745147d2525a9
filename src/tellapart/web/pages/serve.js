import { $, element, percent, say } from "./common.js";

function figureOf(answer, file) {
  const likeliest = Object.entries(answer.probabilities ?? {}).sort((a, b) => b[1] - a[1]).slice(0, 5);
  const bars = likeliest.flatMap(([name, value]) => [
    element("span", { title: name }, name),
    element("progress", { value }),
    percent(value),
  ]);
  const warning = answer.error ?? (answer.unfamiliar ? "Unlike the training images: distrust this answer." : "");
  return element("figure", { className: "panel" },
    element("img", { src: URL.createObjectURL(file), alt: "" }),
    element("figcaption", {},
      element("h2", {}, answer.error ? "Unreadable" : String(answer.label ?? "No label")),
      element("p", { className: "quiet" }, file.name),
      element("p", { className: "warning" }, warning),
      element("div", { className: "bars" }, ...bars)));
}

async function classify(files) {
  say("");
  for (const file of files) {
    try {
      const headers = $("token").value ? { authorization: `Bearer ${$("token").value}` } : {};
      const response = await fetch("predict", { method: "POST", headers, body: file });
      const { predictions, detail } = await response.json();
      $("asking").hidden &&= response.status !== 401;
      if (!predictions) throw new Error(response.status === 401 ? "Enter the token, and try again." : detail);
      $("answers").prepend(figureOf(predictions[0], file));
    } catch (error) {
      say(`${file.name}: ${error.message}`);
    }
  }
}

$("files").onchange = () => {
  classify([...$("files").files]);
  $("files").value = "";
};
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  event.preventDefault();
  classify([...event.dataTransfer.files]);
};
