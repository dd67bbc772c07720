export const fleet = ``;
