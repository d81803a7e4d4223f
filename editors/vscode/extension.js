// Starts `tensorlang lsp` for Tensorlang files.
const { workspace } = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

exports.activate = () => {
  const [command, ...args] = workspace.getConfiguration("tensorlang").get("command");
  const documentSelector = ["file", "untitled"].map((scheme) => ({ scheme, language: "tensorlang" }));
  client = new LanguageClient("tensorlang", "Tensorlang", { command, args }, { documentSelector });
  return client.start();
};

exports.deactivate = () => client?.stop();
