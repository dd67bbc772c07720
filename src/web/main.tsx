import { render } from "preact";
import { Gate } from "./access/gate.js";
import { takeTokenFromAddress } from "./access/token.js";
import { App } from "./app.js";
import { applyTheme, storedTheme } from "./frame/theme.js";

const linkedToken = takeTokenFromAddress();
applyTheme(storedTheme());
render(
  <Gate linkedToken={linkedToken}>
    <App />
  </Gate>,
  document.getElementById("page") ?? document.body,
);
