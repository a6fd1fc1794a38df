# For `slipway fleet configure --defaults`. ${ip} takes each row's IP column.
layout:
  interfaces:
    - match: {pxe: true}
      links:
        - {subnet: 198.19.0.0/16, mode: static, ip_address: "${ip}"}
